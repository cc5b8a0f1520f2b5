//! Topologies.

/// A topology.
pub enum Topology {}
