from . import datasets as datasets
from .data.discretizing import discretize as discretize
from .data.reading import read_table as read_table
from .data.selecting import select_genes as select_genes
from .data.selecting import top_variable as top_variable
from .fitting.joint import fit_biclusters as fit_biclusters
from .fitting.latent import fit_latent_class as fit_latent_class
from .fitting.latent import fit_structure as fit_structure
from .fitting.learning import learn_structure as learn_structure
from .fitting.masking import find_biclusters as find_biclusters
from .models.bicluster import Bicluster as Bicluster
from .models.bicluster import Biclusters as Biclusters
from .models.labels import Labels as Labels
from .models.latent_collapsed import LatentItems as LatentItems
from .models.latent_collapsed import LatentStates as LatentStates
from .models.latent_marginal import LatentStructure as LatentStructure
from .models.predictive import sample_posterior_predictive as sample_posterior_predictive
from .results.biclusters import BiclusterResult as BiclusterResult
from .results.latent import LatentFit as LatentFit
from .results.matching import match_biclusters as match_biclusters
from .results.saving import load as load
from .samplers.bicluster_gibbs import BiclusterGibbs as BiclusterGibbs
from .samplers.latent_gibbs import LatentGibbs as LatentGibbs
from .structure.structure import Structure as Structure

__version__: str
