//! How soon the allocator gives freed memory back to the system.

use std::ffi::c_long;

use mimalloc::sys::mi_option_purge_delay;

/// By default, memory that has been freed stays in the process for several seconds.
const PURGE_DELAY_MS: c_long = 25;

/// More calls in flight than any job reaches by itself.
const MANY_CALLS: usize = 1024;

pub fn set_defaults() {
    mimalloc::option_set(mi_option_purge_delay, PURGE_DELAY_MS);
}

/// With many calls in flight, memory matters more than processor time, so freed memory goes back at
/// once. Each connection has buffers that stay mostly empty. Pages that a fresh buffer has never
/// touched are not resident, whereas a buffer in reused memory is resident in full.
pub fn expect_calls_in_flight(calls: usize) {
    if calls > MANY_CALLS {
        mimalloc::option_set(mi_option_purge_delay, 0);
    }
}
