def shard(number: int) -> tuple[list[float], list[float]]:
    """Each shard has another slope, so only ranks that communicate can learn the mean of all."""
    xs = [index / 8 for index in range(-8, 9)]
    return xs, [(number + 1) * x for x in xs]


def error(slope: float, number: int) -> float:
    return sum((slope * x - y) ** 2 for x, y in zip(*shard(number)))
