//! Refusals of every API.
