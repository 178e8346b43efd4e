use std::process::ExitCode;

fn main() -> ExitCode {
    tnr::cli::main()
}
