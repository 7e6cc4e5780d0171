// A large ledger leaves the system's allocator so fragmented that it takes a quarter of a poll's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    bigquery_quota_exporter::command::main()
}
