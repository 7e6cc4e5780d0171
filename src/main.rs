fn main() -> std::process::ExitCode {
    bigquery_quota_exporter::command::main()
}
