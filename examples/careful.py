"""A producer that keeps every order, once and in order, when a broker fails.

mootlog run --chaos 1 --topic orders -- python examples/careful.py
"""

import orders

if __name__ == "__main__":
    orders.run({"client.id": "careful", "acks": "all", "enable.idempotence": True})
