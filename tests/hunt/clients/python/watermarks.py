"""A monitor asks for a partition's end, again and again. A query may fail, but not for ever."""

import time

from confluent_kafka import KafkaException, TopicPartition

from support import new_consumer, run

PATIENCE_SECONDS = 25


def test() -> None:
    monitor = new_consumer("monitor")
    answers = 0
    answered = time.monotonic()
    while answers < 10:
        try:
            if monitor.get_watermark_offsets(TopicPartition("orders", 0), 5):
                answers += 1
                answered = time.monotonic()
        except KafkaException as error:
            assert time.monotonic() - answered < PATIENCE_SECONDS, error
        time.sleep(0.1)
    monitor.close()


run(test)
