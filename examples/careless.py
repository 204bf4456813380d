"""A producer that loses and doubles orders when a broker fails.

mootlog run --chaos 1 --topic orders -- python examples/careless.py
"""

import orders

if __name__ == "__main__":
    orders.run({"client.id": "careless", "acks": 1, "enable.idempotence": False})
