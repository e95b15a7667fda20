"""The models' names and typed parameters, with the published defaults. No Spark."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import Field

from sessrec_spark.errors import InputError
from sessrec_spark.settings import Settings, suggest, validate


class Pop(Settings):
    top_n: int = Field(100, ge=1)


class SessionPop(Pop):
    pass


class ItemKnn(Settings):
    neighbours: int = Field(100, ge=1)
    shrink: float = Field(20, ge=0)
    alpha: float = Field(0.5, ge=0, le=0.95)


class Markov(Settings):
    pass


class AssociationRules(Settings):
    pass


class SequentialRules(Settings):
    steps: int = Field(10, ge=1, le=20)


class Neighbours(Settings):
    k: int = Field(100, ge=1)
    m: int = Field(1000, ge=1)


class Sknn(Neighbours):
    similarity: Literal["jaccard", "cosine"] = "jaccard"


class Vsknn(Neighbours):
    idf: float = Field(0, ge=0)


class Stan(Neighbours):
    m: int = Field(5000, ge=1)
    prefix_decay: float = Field(1.02, gt=0)
    time_decay_days: float = Field(5, gt=0)
    item_decay: float = Field(2.05, gt=0)


class ContextTree(Settings):
    depth: int = Field(50, ge=0, le=50)


class Plugin(Settings):
    reference: str  # package.module:Class
    arguments: dict[str, Any]


class Replay(Settings):
    update: Literal["event", "session"] = "event"
    pool: int = Field(1000, ge=0)  # 0 keeps every item seen
    shards: int | None = Field(None, ge=1, le=10_000)


STATIC: dict[str, type[Settings]] = {
    "pop": Pop,
    "spop": SessionPop,
    "itemknn": ItemKnn,
    "markov": Markov,
    "ar": AssociationRules,
    "sr": SequentialRules,
    "sknn": Sknn,
    "vsknn": Vsknn,
    "stan": Stan,
    "ct": ContextTree,
}
ADAPTIVE = {name: STATIC[name] for name in ("pop", "markov", "sr", "ct")}
MAX_TOP = 10_000


def choose(
    names: Sequence[str], parameters: Mapping[str, Any], *, adaptive: bool = False
) -> dict[str, Settings]:
    """Models by name. `KEY` sets a parameter of all that have it, and `MODEL.KEY` of one."""
    known = ADAPTIVE if adaptive else STATIC
    chosen: dict[str, Settings] = {}
    used = set()
    for given in dict.fromkeys(n for name in names for n in (known if name == "all" else [name])):
        is_plugin = adaptive and ":" in given
        name = given.rpartition(":")[2] if is_plugin else given
        if not is_plugin and name not in known:
            choice = suggest(name, known) if name not in STATIC else f"{name} cannot be replayed"
            remedy = f"Choose among {', '.join(known)}" + ", or package.module:Class" * adaptive
            raise InputError(f"there is no such model as {name!r} ({choice})", remedy)
        if name in chosen or not name.isidentifier():
            raise InputError(f"{given!r} has no class name of its own", "Rename the class")
        values = {
            key: value
            for key, value in parameters.items()
            if (not isinstance(value, Mapping) if is_plugin else key in known[name].model_fields)
        }
        own = parameters.get(name)
        used |= values.keys() | ({name} if isinstance(own, Mapping) else set())
        values |= own if isinstance(own, Mapping) else {}
        chosen[name] = (
            Plugin(reference=given, arguments=values)
            if is_plugin
            else validate(known[name], values, name)
        )
    for key in sorted(parameters.keys() - used):
        keys = {key for model in chosen.values() for key in type(model).model_fields}
        problem = f"no chosen model has a parameter {key!r} ({suggest(key, sorted(keys))})"
        raise InputError(problem, "Write KEY=VALUE, or MODEL.KEY=VALUE for one model")
    return chosen
