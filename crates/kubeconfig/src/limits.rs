//! The size limit on input files.

/// The largest file that is read. A thousand clusters with their certificates take about 2 MiB.
pub const MAX_FILE_BYTES: usize = 32 << 20;
