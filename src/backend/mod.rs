//! The ports' two implementations.

#[cfg(feature = "aws")]
pub mod aws;
pub mod embedded;
