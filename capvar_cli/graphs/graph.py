"""The scene graph of one text, and FACTUAL's notation for it."""

import re
from collections.abc import Container, Iterable, Sequence
from typing import Any, Literal

from capvar_cli.errors import BadRecordError
from capvar_cli.records.fields import missing_field
from capvar_cli.records.kinds import Graph as Graph
from capvar_cli.records.record import AnyRecord

Part = Literal["objects", "attributes", "relations"]
PARTS: tuple[Part, ...] = ("objects", "attributes", "relations")


def make_graph(
    objects: Iterable[str] = (),
    attributes: Iterable[Sequence[str]] = (),
    relations: Iterable[Sequence[str]] = (),
) -> Graph:
    """A graph without repeats, whose `objects` include all that its edges name."""
    pairs, triples = dict.fromkeys(map(tuple, attributes)), dict.fromkeys(map(tuple, relations))
    names = [*objects, *(pair[0] for pair in pairs)]
    names += [name for subject, _, target in triples for name in (subject, target)]
    return {
        "objects": list(dict.fromkeys(names)),
        "attributes": list(map(list, pairs)),
        "relations": list(map(list, triples)),
    }


def join_graphs(graphs: Sequence[Graph]) -> Graph:
    return make_graph(
        (name for graph in graphs for name in graph["objects"]),
        (pair for graph in graphs for pair in graph["attributes"]),
        (triple for graph in graphs for triple in graph["relations"]),
    )


# The `-id` checkpoints mark verbs (`v:`, `pv:`) and namesakes (`man:1`); `10:08` is a time.
_ID_TAGS = re.compile(r"\bp?v:|(?<=[^\W\d]):\d+\b")
_VERB_TAGS = re.compile(r"\bp?v:")
_NAMESAKE = re.compile(r"(?:(?<=[^\W\d])|(?<=\S) ):\d+$")


def numbered(name: str, earlier: int) -> str:
    """`cat`, then `cat:1`. A space keeps `route 66 :1` from reading as a time."""
    return f"{name}{'' if name[-1].isalpha() else ' '}:{earlier}" if earlier else name


def bare_name(name: str) -> str:
    """`cat:1` is a `cat`."""
    return _NAMESAKE.sub("", name) if ":" in name else name


def without_numbers(graph: Graph) -> Graph:
    """With things of one name as one, for comparing with graphs that do not tell them apart."""
    return make_graph(
        map(bare_name, graph["objects"]),
        ((bare_name(owner), value) for owner, value in graph["attributes"]),
        ((bare_name(a), predicate, bare_name(b)) for a, predicate, b in graph["relations"]),
    )


def without_objects(graph: Graph, names: Container[str]) -> Graph:
    """Their attributes and relations go with them."""
    return {
        "objects": [name for name in graph["objects"] if name not in names],
        "attributes": [pair for pair in graph["attributes"] if pair[0] not in names],
        "relations": [r for r in graph["relations"] if r[0] not in names and r[2] not in names],
    }


def from_factual(notation: str, keep_numbers: bool = False) -> Graph:
    """Read `( dog , lie on , rug ) , ( dog , is , brown )`. An unclosed tuple is left out."""
    notation = (_VERB_TAGS if keep_numbers else _ID_TAGS).sub("", notation)
    objects, attributes, relations = [], [], []
    for inner in re.findall(r"\(([^()]*)\)", notation):
        parts = [" ".join(part.split()) for part in inner.split(",") if part.strip()]
        objects += parts[:1]
        if len(parts) == 2 or parts[1:-1] == ["is"]:
            attributes.append((parts[0], parts[-1]))
        elif len(parts) > 2:
            relations.append((parts[0], " ".join(parts[1:-1]), parts[-1]))
    return make_graph(objects, attributes, relations)


def factual_tuples(graph: Graph) -> list[tuple[str, ...]]:
    """The tuples that FACTUAL writes: every edge, and the objects that have none."""
    connected = make_graph((), graph["attributes"], graph["relations"])["objects"]
    return [
        *((name, "is", value) for name, value in graph["attributes"]),
        *map(tuple, graph["relations"]),
        *((name,) for name in graph["objects"] if name not in connected),
    ]


def to_factual(graph: Graph) -> str:
    return " , ".join(f"( {' , '.join(parts)} )" for parts in factual_tuples(graph))


def is_names(value: Any) -> bool:
    try:
        return isinstance(value, list) and all(map(str.strip, value))
    except TypeError:  # of one that is no string
        return False


def _are_edges(edges: Any, count: int) -> bool:
    return isinstance(edges, list) and all(is_names(edge) and len(edge) == count for edge in edges)


def is_graph(graph: dict[str, Any]) -> bool:
    objects, attributes, relations = (graph.get(part, []) for part in PARTS)
    return is_names(objects) and _are_edges(attributes, 2) and _are_edges(relations, 3)


def graph_of(record: AnyRecord) -> Graph:
    """The record's `graph`, checked. A part that is left out is empty."""
    graph = checked_graph(record)
    return make_graph(*(graph.get(part, []) for part in PARTS))


def checked_graph(record: AnyRecord) -> dict[str, Any]:
    graph = record.get("graph")
    if graph is None:
        raise missing_field(record, "graph", "Run `capvar parse-sg` first.")
    if isinstance(graph, dict) and (not graph or graph.keys() & set(PARTS)) and is_graph(graph):
        return graph
    raise BadRecordError(
        '`graph` does not have the form {"objects": ["hen"], "attributes": [["hen", "red"]], '
        '"relations": [["hen", "in", "grass"]]}. Mend it, or run `capvar parse-sg` again.'
    )
