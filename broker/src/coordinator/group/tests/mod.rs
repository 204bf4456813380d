//! The coordinator on a broker whose log commits only when a test says so.
