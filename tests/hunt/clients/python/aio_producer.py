"""An idempotent producer writes ten orders. It retries what can be retried, so each must be acknowledged."""

import asyncio
import os

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError


async def start() -> AIOKafkaProducer:
    """The client does not retry its first connection."""
    while True:
        producer = AIOKafkaProducer(bootstrap_servers=os.environ["KAFKA_BOOTSTRAP_SERVERS"], enable_idempotence=True)
        try:
            await producer.start()
            return producer
        except KafkaError as error:
            print(error)
            await producer.stop()
            await asyncio.sleep(0.25)


async def test() -> None:
    producer = await start()
    for number in range(10):
        await producer.send_and_wait("orders", f"order-{number}".encode())
        await asyncio.sleep(0.05)
    await producer.stop()


asyncio.run(asyncio.wait_for(test(), 120))
