"""The graph of a latent structure model (Hua, Chen, Cheng and Youssef, 2003)."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from numbers import Integral
from textwrap import fill
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from latentia.core.wording import counted, some
from latentia.latent.conditions import check_conditions, check_states, check_ties, parent_tuples
from latentia.latent.dimension import effective_dimension
from latentia.latent.items import families_of
from latentia.latent.items.component import JointItem
from latentia.latent.layout import Leaf
from latentia.latent.plan import Plan, make_plan
from latentia.latent.regularity import regular_form

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Levels = int | Mapping[Any, int]


class FrozenDict(dict):
    """A dict that cannot be changed. Unlike a mapping proxy, it can be pickled and hashed."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A Structure cannot be changed. Build a new one.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[type, tuple[dict]]:
        return FrozenDict, (dict(self),)


class LatentTree(NamedTuple):
    """The latents of a structure, without its items."""

    states: Mapping[Any, int]
    parents: Mapping[Any, tuple[Any, ...]]


@dataclass(frozen=True, repr=False, eq=False)
class Structure:
    """Which latent variables there are, and which of them each item depends on.

    The latents form a rooted tree, and the items are leaves with one or more latent parents. One latent
    gives a latent class model, and one parent per item a hierarchical latent class model.

    Parameters
    ----------
    states : mapping
        The number of states of each latent. Every other node is an item: a column of the table.
    parents : mapping
        The parents of each node but the root. A node's table has one axis for each, in this order.
    tied : list of tuples, optional
        Each tuple names latents, or items, that share one table. Their parents correspond in order, and latents
        that correspond number their states alike. Tie one question's waves, and a state keeps its meaning in time.

    Examples
    --------
    >>> parents = {"X2": ["X1"], "a": ["X1"], "b": ["X1", "X2"], "c": ["X2"]}
    >>> Structure(states={"X1": 2, "X2": 3}, parents=parents)
    Structure of 2 latents and 3 items
    X1 (2 states): a, b*
    └─ X2 (3 states): b*, c
    * has several parents
    """

    states: Mapping[Any, int]
    parents: Mapping[Any, Sequence[Any]]
    tied: Sequence[Sequence[Any]] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "states", FrozenDict(check_states(self.states)))
        parents = parent_tuples(self.parents)
        check_conditions(self.states, parents)
        object.__setattr__(self, "parents", FrozenDict({node: of for node, of in parents.items() if of}))
        object.__setattr__(self, "tied", check_ties(self.states, self.parents, self.tied))

    @cached_property
    def _key(self) -> tuple[Any, ...]:
        ties = frozenset(frozenset((node, self.parents[node]) for node in nodes) for nodes in self.tied)
        return self.states, FrozenDict({node: frozenset(of) for node, of in self.parents.items()}), ties

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Structure) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __reduce__(self) -> tuple[type, tuple[dict, dict, Any]]:
        return Structure, (dict(self.states), dict(self.parents), self.tied)

    @cached_property
    def root(self) -> Any:
        return next(latent for latent in self.states if latent not in self.parents)

    @cached_property
    def items(self) -> tuple[Any, ...]:
        return tuple(node for node in self.parents if node not in self.states)

    @cached_property
    def children(self) -> Mapping[Any, tuple[Any, ...]]:
        """The latents and items directly below each latent."""
        below: dict[Hashable, list[Hashable]] = {latent: [] for latent in self.states}
        for node, parents in self.parents.items():
            for parent in parents:
                below[parent].append(node)
        return FrozenDict({latent: tuple(nodes) for latent, nodes in below.items()})

    @cached_property
    def latents(self) -> tuple[Any, ...]:
        """The root first, and every latent after its parent."""
        order = [self.root]
        for latent in order:
            order.extend(child for child in self.children[latent] if child in self.states)
        return tuple(order)

    @cached_property
    def joints(self) -> tuple[JointItem, ...]:
        """The nodes that the engine adds for a fit's `dependent` sets. A fit's own structure has none."""
        return tuple(latent for latent in self.states if isinstance(latent, JointItem))

    def core(self) -> Iterator["Structure"]:
        """The hierarchical latent class models that result from keeping one parent of each item.

        A latent that is left with no item below it is dropped, since it has no effect. No tables are tied.
        """
        for choice in product(*(self.parents[item] for item in self.items)):
            parents = {**self.parents, **{item: (one,) for item, one in zip(self.items, choice, strict=True)}}
            used = set(choice)
            for latent in reversed(self.latents):
                if latent in used:
                    used.update(parents.get(latent, ()))
                else:
                    del parents[latent]
            yield Structure({latent: n for latent, n in self.states.items() if latent in used}, parents)

    def internal(self) -> LatentTree:
        """The tree of latents that is left when the items are taken away."""
        parents = {node: of for node, of in self.parents.items() if node in self.states}
        return LatentTree(self.states, FrozenDict(parents))

    def regular(self, levels: Levels) -> "Structure":
        """The structure without the states and latents that cannot change the items' distribution.

        A latent has at most (product of its neighbours' states) / (the largest of them) states, and a latent
        between two neighbours must have fewer. Parents of shared items are left as they are, and so is a
        structure with tied tables, which these bounds do not hold for.

        Parameters
        ----------
        levels : int or mapping
            The number of levels of every item, or of each.
        """
        sizes = self._levels(levels)
        return self if self.tied else Structure(*regular_form(self.states, self.parents, sizes))

    def dimension(self, levels: Levels, ordered: Collection[Any] = ()) -> int:
        """The standard dimension: the sum over nodes of (states - 1) x (parent configurations).

        An item in `ordered` counts (levels - 1) + (parent configurations - 1). A tied table counts once.
        """
        copies = {node for nodes in self.tied for node in nodes[1:]}
        sizes = {node: n for node, n in {**self.states, **self._levels(levels)}.items() if node not in copies}
        return sum(
            family.dimension(prod(self.states[p] for p in self.parents.get(node, ())), sizes[node])
            for node, family in zip(sizes, families_of(sizes, ordered), strict=True)
        )

    def effective_dimension(self, levels: Levels, ordered: Collection[Any] = ()) -> int:
        """The rank of the Jacobian of the items' distribution, at generic tables.

        Where it is below `dimension`, other tables give the same distribution: the model is not identified.
        The time grows with the cube of the dimension.
        """
        sizes, families = self._levels(levels), families_of(self.items, ordered)
        leaves = [Leaf(column, sizes[item], families[column]) for column, item in enumerate(self.items)]
        return effective_dimension(self.plan(), leaves)

    def plan(self, items: Sequence[Any] | None = None) -> Plan:
        """The elimination plan, with latents numbered as in `latents` and items as in `items`."""
        items = self.items if items is None else list(items)
        given, known = set(items), set(self.items)
        if clashing := [item for item in items if item in self.states]:
            raise ValueError(
                f"Latents cannot be observed, but these are columns of the table: {some(clashing)}."
            )
        if absent := [item for item in self.items if item not in given]:
            raise ValueError(f"The table lacks items of the structure: {some(absent)}.")
        if extra := [item for item in items if item not in known]:
            raise ValueError(
                f"The structure gives no parent to these columns: {some(extra)}. Add them to it, or pass "
                "table[list(structure.items)]."
            )
        number = {latent: position for position, latent in enumerate(self.latents)}

        def numbered(nodes: Sequence[Any]) -> list[tuple[int, ...]]:
            return [tuple(number[parent] for parent in self.parents.get(node, ())) for node in nodes]

        plan = make_plan([self.states[z] for z in self.latents], numbered(self.latents), numbered(items))
        plan = plan._replace(joints=tuple(number[joint] for joint in self.joints))
        number |= {item: position for position, item in enumerate(items, len(number))}
        return plan._replace(tied=tuple(tuple(sorted(number[node] for node in nodes)) for nodes in self.tied))

    def plot(self) -> "Figure":
        """Draw the graph."""
        from latentia.plots.structure import plot_structure

        return plot_structure(self.states, self.parents)

    def _levels(self, levels: Levels) -> dict[Hashable, int]:
        sizes: Any = dict.fromkeys(self.items, levels) if isinstance(levels, Integral) else levels
        if not hasattr(sizes, "keys"):
            raise TypeError(
                f"levels is one whole number, or a mapping from items to numbers; got {levels!r}."
            )
        if wrong := [i for i in self.items if not isinstance(sizes.get(i), Integral) or sizes[i] < 1]:
            raise ValueError(f"levels needs a whole number of at least 1 for the items {some(wrong)}.")
        for nodes in self.tied:
            if nodes[0] not in self.states and len({sizes[item] for item in nodes}) > 1:
                raise ValueError(f"The tied items {some(nodes)} must have the same number of levels.")
        return {item: int(sizes[item]) for item in self.items}

    def __repr__(self) -> str:
        lines = [f"Structure of {counted(len(self.states), 'latent')} and {counted(len(self.items), 'item')}"]
        waiting = [(self.root, "", "")]
        while waiting:
            latent, branch, indent = waiting.pop()
            below = [child for child in self.children[latent] if child in self.states]
            leaves = [child for child in self.children[latent] if child not in self.states]
            items = [f"{item}{'*' * (len(self.parents[item]) > 1)}" for item in leaves]
            if len(items) > 30:
                items[24:] = [f"and {len(items) - 24:,} more"]
            text = f"{latent} ({counted(self.states[latent], 'state')}){': ' * bool(items)}{', '.join(items)}"
            hanging = indent + ("│    " if below else "     ")
            lines.append(fill(text, len(indent) + 90, initial_indent=branch, subsequent_indent=hanging))
            for position, child in enumerate(reversed(below)):
                fork, trunk = ("├─ ", "│  ") if position else ("└─ ", "   ")
                waiting.append((child, indent + fork, indent + trunk))
        if any(len(parents) > 1 for parents in self.parents.values()):
            lines.append("* has several parents")
        lines += [f"One table: {some(nodes, 12)}" for nodes in self.tied]
        return "\n".join(lines)


def check_structure(structure: Any) -> Structure:
    if not isinstance(structure, Structure):
        raise TypeError(
            f"structure must be a Structure(states=..., parents=...); got {type(structure).__name__}."
        )
    return structure
