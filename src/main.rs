fn main() -> std::process::ExitCode {
    promptmill::cli::main()
}
