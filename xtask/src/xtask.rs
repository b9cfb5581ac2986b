//! Chores for people who work on Elevon.

mod bench;
mod cases;
mod corpus;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Measure a release build beside its peers, and print a Markdown table
    Bench(bench::Args),
    /// Try upstream's CRDs and examples, and update docs/coverage.md
    Corpus(corpus::Args),
    /// Type other people's Compositions and Usages with kubectl, and check what becomes of them
    Cases(cases::Args),
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Bench(args) => bench::run(args).await,
        Task::Cases(args) => cases::run(args).await,
        Task::Corpus(args) => corpus::run(args).await,
    }
}
