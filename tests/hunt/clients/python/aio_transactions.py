"""A producer commits five transactions, each with an invoice and an offset. After an error of Kafka's it starts anew."""

import asyncio
import os

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError


async def test() -> None:
    done = 0
    while done < 5:
        producer = AIOKafkaProducer(bootstrap_servers=os.environ["KAFKA_BOOTSTRAP_SERVERS"], transactional_id="billing")
        try:
            await producer.start()
            while done < 5:
                async with producer.transaction():
                    await producer.send_and_wait("invoices", f"order-{done}".encode())
                    await producer.send_offsets_to_transaction({TopicPartition("orders", 0): done + 1}, "billing")
                done += 1
                await asyncio.sleep(0.1)
        except KafkaError as error:
            # This is how the client wraps its own crashes.
            assert "Unexpected error" not in str(error), error
            print(repr(error))
            await asyncio.sleep(0.25)
        finally:
            await producer.stop()


asyncio.run(asyncio.wait_for(test(), 120))
