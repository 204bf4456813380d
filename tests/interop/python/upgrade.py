"""Producers and groups of two clients outlive a rolling upgrade from Kafka 3.9 to 4.1."""

from replacement import outlive

if __name__ == "__main__":
    outlive([*[f"upgrade {broker} to=4.1" for broker in (1, 2, 3)], "finalize-upgrade"])
