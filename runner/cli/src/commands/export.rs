//! `export`.

use std::time::Duration;

use proofmark_evidence::{Run, RunDir};
use proofmark_report::render::export;
use proofmark_spec::HostEnv;

use crate::api::context::Context;
use crate::args::{ExportArgs, ExportFormat};
use crate::console;
use crate::exit::{Exit, Outcome, Stop};

/// Writes a run in another format, or sends its traces.
pub fn export(context: &Context, args: &ExportArgs) -> Outcome {
    if args.endpoint.is_some() && args.format != ExportFormat::Otlp {
        return Err(Stop::usage("--endpoint is for --format otlp"));
    }
    let (directory, out) = (context.store().find(&args.run)?, &args.out);
    let run = match args.format {
        ExportFormat::Parquet => proofmark_report::render::write_parquet(&directory, out)?,
        _ => Run::read(&directory)?,
    };
    run.caveat().into_iter().for_each(console::warn);
    let written = match (args.format, &args.endpoint) {
        (_, Some(endpoint)) => return send(&directory, &run, endpoint, &context.env),
        (ExportFormat::Parquet, _) => out.join("*.parquet"),
        (ExportFormat::Jsonl, _) => export::jsonl(&directory, out)?,
        (ExportFormat::Atif, _) => export::atif(&directory, &run, out)?,
        (ExportFormat::Otlp, _) => export::otlp::write(&directory, &run, out)?,
    };
    console::result(&written.display().to_string());
    Ok(Exit::Success)
}

fn send(directory: &RunDir, run: &Run, endpoint: &str, env: &HostEnv) -> Outcome {
    let url = reqwest::Url::parse(&format!(
        "{}/v1/traces",
        endpoint.trim_end_matches('/').trim_end_matches("/v1/traces")
    ));
    let url = url.map_err(|error| Stop::usage(format!("--endpoint: {error}")))?;
    let failed = |cause: String| Stop {
        exit: Exit::Evidence,
        message: format!("the endpoint did not take the traces: {cause}"),
    };
    let client = reqwest::Client::builder()
        .timeout(Duration::from_secs(60))
        .build()
        .map_err(|error| failed(error.to_string()))?;
    // The variable is written like a query, with commas between its pairs.
    let mut pairs = url.clone();
    pairs.set_query(Some(
        &env.variable("OTEL_EXPORTER_OTLP_HEADERS")
            .unwrap_or_default()
            .replace('+', "%2B")
            .replace(',', "&"),
    ));
    export::otlp::each_request(directory, run, |request| {
        let post = client
            .post(url.clone())
            .header("content-type", "application/json")
            .body(request.to_string());
        let post = pairs
            .query_pairs()
            .fold(post, |post, (name, value)| post.header(name.trim(), value.trim()));
        let exchange = async { post.send().await?.error_for_status()?.bytes().await };
        let answer = tokio::runtime::Handle::current()
            .block_on(exchange)
            .map_err(|error| failed(error.without_url().to_string()))?;
        let partial = serde_json::from_slice::<serde_json::Value>(&answer).unwrap_or_default()["partialSuccess"].take();
        let rejected = &partial["rejectedSpans"];
        if rejected.is_null() || *rejected == 0 || *rejected == "0" {
            Ok(())
        } else {
            Err(failed(partial.to_string()))
        }
    })?;
    console::result(&format!("sent {} traces", run.trials.len()));
    Ok(Exit::Success)
}
