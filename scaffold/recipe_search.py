"""Which recipes fit an error, or a symptom in plain words."""

import functools
import re
import sqlite3

from .cookbook import Recipe, all_recipes

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# As in "(RolloutWorker pid=41, ip=10.0.0.7) ", which Ray puts before each line of a worker.
_RAY_PREFIX = re.compile(r"\((?:raylet|(?:\S+ )?pid=\d+)[^()\n]*\)")
# Python's form, and Jupyter's two.
_FRAME = re.compile(r'\b(\w+)\.py(?:\\?", line \d+,|:\d+,)? in (?:\w+\.)*(\w+)')
_PATH = re.compile(r"""^["'(]?(~|\.*|\w:)[/\\]|[/\\]\w+\.py\b""")
_ERROR = re.compile(r"\b\w+(?:Error|Exception)\b:.*")
_FILES_OF = {
    "old stack": {
        *("rollout_worker", "env_runner_v2", "modelv2", "torch_policy", "torch_policy_v2"),
        *("tf_policy", "dynamic_tf_policy", "dynamic_tf_policy_v2", "eager_tf_policy_v2"),
    },
    "new stack": {
        *("single_agent_env_runner", "multi_agent_env_runner", "connector_pipeline_v2"),
        *("rl_module", "torch_rl_module", "torch_learner", "learner_group"),
    },
}
# These say nothing about which fault it is.
_FILLER = """
    a after all an and any are as at attribute be bug but by can cannot component core crash crashes
    do does doesn error errors etc exception fail failed fails for from get gets has have how i if in
    is issue it its me my no not object of on only or problem question ray report rllib so t that the
    this throws to too try trying unable use used using was when while why with work working works
"""
_MOST_BY_WORDS = 4


def recipes_for(text: str) -> list[Recipe]:
    """Those whose signs are in the text, less those that its frames rule out. The best is first."""
    words, last_words = words_of(text), words_of(_last_traceback(text))
    plain, shared = _COLOUR.sub("", text).lower().replace("\r", ""), _shared_terms(text)
    may_be_rllibs = "rllib" in plain or not _FRAME.search(plain)
    ranks = {}
    for recipe in _possible(text):
        firm = _firm_signs(recipe)
        in_last = _longest([*firm, *recipe.vague_signs * may_be_rllibs], last_words)
        if length := in_last or _longest(firm, words):
            clues = sum(bool(re.search(clue, plain, re.MULTILINE)) for clue in recipe.clues)
            ranks[recipe.name] = bool(in_last), clues, length, sum(shared.get(recipe.name, []))
    fitting = [recipe for recipe in all_recipes() if recipe.name in ranks]
    return sorted(fitting, key=lambda recipe: ranks[recipe.name], reverse=True)


def is_certain(recipe: Recipe, text: str) -> bool:
    return bool(_longest(_firm_signs(recipe), words_of(_last_traceback(text))))


def recipes_about(text: str) -> list[Recipe]:
    """Those that share the most telling words with the text. It is a guess."""
    if _FRAME.search(text):  # a traceback has shown all that the signs look for
        return []
    count, shared = len(_terms(text)), _shared_terms(text)
    # Any text about RL shares a few words. An error that no sign marks is most likely another one.
    least = max(1 if count < 2 else 2, count * (0.7 if _ERROR.search(text) else 0.6))
    near = [recipe for recipe in _possible(text) if len(shared.get(recipe.name, [])) >= least]
    return sorted(near, key=lambda recipe: -sum(shared[recipe.name]))[:_MOST_BY_WORDS]


def words_of(text: str) -> str:
    """Lower-case words alone: no numbers, punctuation, paths, colours or prefixes of Ray's."""
    plain = _RAY_PREFIX.sub(" ", _COLOUR.sub("", text)).replace("\\n", " ")
    plain = " ".join(part for part in plain.split() if not _PATH.search(part))
    return " ".join(re.findall(r"[a-z]+", re.sub(r"\de[+-]?\d", " ", plain.lower())))


def gist_of(message: str) -> str:
    """Its words, less the error's class, which people often leave out. A key alone says too little."""
    return words_of(re.sub(r"^(?!KeyError)\w+Error: ", "", message))


def _firm_signs(recipe: Recipe) -> list[str]:
    return [*recipe.signs, *(re.escape(gist_of(known)) for known in (recipe.title, *recipe.older))]


def _longest(signs: list[str], words: str) -> int:
    matches = (re.search(rf"\b(?:{sign})\b", words) for sign in signs)
    return max((len(match[0]) for match in matches if match), default=0)


def _last_traceback(text: str) -> str:
    """Or all, if there is none. What comes before it is warnings, or errors that were survived."""
    return text[max(text.rfind("Traceback (most recent call last)"), 0) :]


def _possible(text: str) -> list[Recipe]:
    frames = _FRAME.findall(_COLOUR.sub("", text))
    files, functions = {file for file, _ in frames}, {function for _, function in frames}
    absent = [stack for stack, marks in _FILES_OF.items() if files.isdisjoint(marks)]
    other_stack = tuple(absent) if len(absent) == 1 else ()
    return [
        recipe
        for recipe in all_recipes()
        if not recipe.where.startswith(other_stack)
        and functions.isdisjoint(recipe.not_in)
        and re.search(recipe.needs, text.lower())
    ]


def _terms(text: str) -> set[str]:
    """Of a traceback, those of its last error."""
    errors = _ERROR.findall(text)
    words = words_of(errors[-1] if errors and "\n" in text.strip() else text).split()
    return {word for word in words if not word.endswith("error")} - set(_FILLER.split())


def _shared_terms(text: str) -> dict[str, list[float]]:
    """For each recipe, the BM25 weight of each of the text's terms that it has."""
    query = "SELECT name, -bm25(recipes) FROM recipes WHERE recipes MATCH ?"
    shared: dict[str, list[float]] = {}
    for term in sorted(_terms(text)):
        for name, weight in _index().execute(query, [f'"{term}"']):
            shared.setdefault(name, []).append(weight)
    return shared


@functools.cache
def _index() -> sqlite3.Connection:
    index = sqlite3.connect(":memory:")
    index.execute("CREATE VIRTUAL TABLE recipes USING fts5(name, topic, tokenize=porter)")
    for recipe in all_recipes():
        topic = " ".join([recipe.title, recipe.because, *recipe.symptoms])
        index.execute("INSERT INTO recipes VALUES (?, ?)", (recipe.name, topic))
    return index
