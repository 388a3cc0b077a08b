fn main() -> std::process::ExitCode {
    promptmill::input::isolate_pdf_reading();
    #[cfg(feature = "aws")]
    if promptmill::lambda::is_bootstrap() {
        return promptmill::lambda::main();
    }
    promptmill::cli::main()
}
