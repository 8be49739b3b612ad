def total(prices: list[int]) -> int:
    return sum(prices)


def discounted(cents: int, percent: int) -> int:
    saving = cents * percent // 100
    return cents + saving
