//! The metrics in Prometheus's text format.

use super::{ALL, BUCKETS, Metrics, Series};
use crate::service::overview::QueueDepth;

const QUEUE_DEPTH: &str = "promptmill_queue_messages";

impl Metrics {
    /// This process's metrics since it started, and the depth of each queue.
    pub(crate) fn prometheus_text(&self, queues: Vec<QueueDepth>) -> String {
        let all = self.0.lock().clone();
        let mut lines = Vec::new();
        for metric in ALL {
            lines.push(heading(
                metric.name,
                if metric.is_timing { "histogram" } else { "counter" },
                metric.help,
            ));
            lines.extend(
                all.iter().filter(|series| series.metric.name == metric.name).flat_map(samples),
            );
        }
        lines.push(heading(QUEUE_DEPTH, "gauge", "Messages in a queue, for the whole back end."));
        for QueueDepth { name, ready, hidden, .. } in queues {
            for (state, count) in [("ready", ready), ("hidden", hidden)] {
                lines.push(sample(
                    QUEUE_DEPTH,
                    [("queue", name.as_str()), ("state", state)],
                    count as f64,
                ));
            }
        }
        lines.concat()
    }
}

fn heading(name: &str, kind: &str, help: &str) -> String {
    format!("# HELP {name} {help}\n# TYPE {name} {kind}\n")
}

fn samples(series: &Series) -> Vec<String> {
    let name = series.metric.name;
    if !series.metric.is_timing {
        return vec![sample(name, series.named_labels(), series.sum)];
    }
    let bounds = BUCKETS
        .iter()
        .map(f64::to_string)
        .zip(series.at_most)
        .chain([("+Inf".into(), series.count)]);
    let buckets = bounds.map(|(bound, count)| {
        sample(
            &format!("{name}_bucket"),
            series.named_labels().chain([("le", bound.as_str())]),
            count as f64,
        )
    });
    let totals = [("sum", series.sum), ("count", series.count as f64)];
    buckets
        .chain(
            totals.map(|(total, value)| {
                sample(&format!("{name}_{total}"), series.named_labels(), value)
            }),
        )
        .collect()
}

fn sample<'a>(
    name: &str,
    labels: impl IntoIterator<Item = (&'static str, &'a str)>,
    value: f64,
) -> String {
    let escaped = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let labels: Vec<_> =
        labels.into_iter().map(|(label, text)| format!("{label}=\"{}\"", escaped(text))).collect();
    format!("{name}{{{}}} {value}\n", labels.join(","))
}
