"""Files that hold a matrix with notes on its cells and genes, read as an AnnData: .h5ad, and 10x folders."""

import warnings
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse
from scipy.io import mmread

from latentia.core.wording import some
from latentia.io.extras import blaming_the_file, library

_GENES = "Gene Expression"


def read_h5ad(path: Path) -> Any:
    anndata = library("anndata", "anndata", path)
    with blaming_the_file("an AnnData"):
        return anndata.read_h5ad(path)


def read_10x(path: Path) -> Any:
    """Cell Ranger's folder, or the matrix in it, with cells as rows. GEO puts a sample's name before each file's."""
    matrix = _matrix_in(path) if path.is_dir() else path
    anndata = library("anndata", "anndata", path)
    barcodes, features = _beside(matrix, "barcodes"), _beside(matrix, "features", "genes")
    with blaming_the_file("a Matrix Market file"):
        counts = sparse.csr_matrix(mmread(matrix, spmatrix=False).T)
    if counts.shape != (len(barcodes), len(features)):
        raise ValueError(
            f"The matrix has {counts.shape[1]:,} features x {counts.shape[0]:,} barcodes, but the files beside "
            f"it list {len(features):,} and {len(barcodes):,}."
        )
    var = features.iloc[:, :3].rename(columns={0: "gene_ids", 1: "gene_symbols", 2: "feature_types"})
    if "feature_types" in var and (is_gene := var["feature_types"].eq(_GENES)).any() and not is_gene.all():
        others = some(var["feature_types"][~is_gene].unique())
        warnings.warn(f"{path.name}: Only the genes were read, not the features of {others}.", stacklevel=4)
        counts, var = counts[:, is_gene.to_numpy()], var[is_gene]
    symbols = pd.Index(var.get("gene_symbols", var["gene_ids"]).to_numpy(object))
    var = var.set_axis(anndata.utils.make_index_unique(symbols))  # every real genome repeats a few
    return anndata.AnnData(counts, pd.DataFrame(index=barcodes[0].to_numpy(object)), var)


def _matrix_in(folder: Path) -> Path:
    names = sorted({file.name.removesuffix(".gz") for file in folder.glob("[!.]*")})
    if not (matrices := [name for name in names if name.endswith(".mtx")]):
        raise ValueError("This is a folder, and holds no matrix.mtx as one from 10x would. Name a file.")
    if len(matrices) > 1:
        raise ValueError(f"The folder holds several matrices: {some(matrices)}. Name one of those files.")
    return plain if (plain := folder / matrices[0]).exists() else folder / f"{matrices[0]}.gz"


def _beside(matrix: Path, *kinds: str) -> pd.DataFrame:
    prefix = matrix.name.removesuffix(".gz")[: -len(".mtx")].removesuffix("matrix")
    names = [f"{prefix}{kind}.tsv{ending}" for kind in kinds for ending in ("", ".gz")]
    for file in filter(Path.exists, map(matrix.with_name, names)):
        with blaming_the_file(f"a list of {kinds[0]} ({file.name})"):
            return pd.read_csv(file, sep="\t", header=None, dtype=object, na_filter=False)
    raise ValueError(
        f"The names of the matrix's {kinds[0]} should be beside it, in {names[0]} or {names[1]}."
    )
