/// A chunk is some hundred small allocations, many freed on another thread. The system's allocator
/// spends a third of the process's time on them.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// By default, memory that has been freed stays in the process for several seconds.
const PURGE_DELAY_MS: std::ffi::c_long = 25;

fn main() -> std::process::ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    promptmill::main()
}
