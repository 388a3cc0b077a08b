/// A chunk is some hundred small allocations, many freed on another thread. The system's allocator
/// spends a third of the process's time on them.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    promptmill::main()
}
