//! A KRaft-style metadata log: records, image, delta, loader and controller.
