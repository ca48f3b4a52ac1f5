"""The one source of fresh names."""

from itertools import count


def fresh_name(wanted: str, taken: set[str]) -> str:
    """`wanted`, or the first numbered form of it that is free. The result is then taken."""
    name = wanted
    numbers = count(1)
    while name in taken:
        name = f"{wanted}_{next(numbers)}"
    taken.add(name)
    return name
