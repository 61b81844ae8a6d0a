"""Reads and changes the text of costs.ini, and keeps its comments and its order."""

import configparser
import re


def constants_of(text: str, architecture: str) -> dict[str, float]:
    """The architecture's own constants, and those that it borrows."""
    tables = configparser.ConfigParser(inline_comment_prefixes="#", interpolation=None)
    tables.read_string(text[text.index("\n[") :])
    if architecture not in tables:
        raise ValueError(f"there is no table of costs for {architecture}")
    own = dict(tables[architecture])
    own.pop("source", None)
    borrowed = constants_of(text, own.pop("like")) if "like" in own else {}
    return borrowed | {key: float(value) for key, value in own.items()}


def with_values(text: str, architecture: str, values: dict[str, str]) -> str:
    """A key that the architecture only borrowed is added at the end of its table."""
    start = text.index(f"\n[{architecture}]\n")
    # The comment above the next heading belongs to that.
    following = re.search(r"(\n|\n#.*)*(\n\[|\Z)", text[start + 1 :])
    assert following
    end = start + 1 + following.start()
    table = text[start:end]
    for key, value in values.items():
        line = re.search(rf"^{re.escape(key)} = (.*?)( +#.*)?$", table, re.MULTILINE)
        if line:
            table = table[: line.start(1)] + value + table[line.end(1) :]
        else:
            table += f"\n{key} = {value}"
    return text[:start] + table + text[end:]
