//! The fusion graphs and the task graphs of an explanation in Graphviz's language.

use crate::{Explanation, Region, TaskRegion};

/// `text` as a quoted label. Graphviz reads backslashes and entities even there.
fn quoted(text: &str) -> String {
    format!(
        "\"{}\"",
        text.replace('&', "&amp;").replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
    )
}

/// The statements of a region's graph. `prefix` keeps its names apart from those of other functions.
fn statements(region: &Region, prefix: &str) -> Vec<String> {
    let nests = region.nests.iter().map(|nest| {
        format!(
            "{prefix}n{} [label={}];",
            nest.number,
            quoted(&format!("nest {}\n{}", nest.number, nest.place.position))
        )
    });
    let fusions = region.fusions.iter().map(|fusion| {
        let members: String = fusion.nests.iter().map(|nest| format!(" {prefix}n{nest};")).collect();
        format!("subgraph cluster_{prefix}n{} {{ label=\"one nest\"; style=filled; color=lightblue;{members} }}", fusion.nests[0])
    });
    let edges = region.edges.iter().map(|edge| {
        format!(
            "{prefix}n{} -> {prefix}n{}{};",
            edge.from,
            edge.to,
            if edge.prevents_fusion {
                " [color=red, style=dashed, label=\"prevents fusion\"]"
            } else {
                ""
            }
        )
    });
    nests.chain(fusions).chain(edges).collect()
}

fn task_statements(region: &TaskRegion, prefix: &str) -> Vec<String> {
    let tasks = region.tasks.iter().enumerate().map(|(at, task)| {
        let label = quoted(&format!("{}\n{} cycles", task.name, task.busy));
        let emphasis =
            if region.slowest == Some(at) { ", color=orangered, penwidth=3" } else { "" };
        format!("{prefix}t{at} [label={label}, style=rounded{emphasis}];")
    });
    let channels = region.channels.iter().map(|channel| {
        let label = quoted(&format!("{}\n{}", channel.array, channel.kind()));
        format!("{prefix}t{} -> {prefix}t{} [label={label}];", channel.from, channel.to)
    });
    tasks.chain(channels).collect()
}

impl Explanation {
    pub fn graphviz(&self) -> String {
        let mut lines = vec!["digraph nestfuse {".to_owned(), "  node [shape=box];".to_owned()];
        for (at, function) in self.functions.iter().enumerate() {
            lines.push(format!(
                "  subgraph cluster_f{at} {{\n    label={};",
                quoted(&format!("@{}", function.name))
            ));
            lines.extend(
                function
                    .regions
                    .iter()
                    .flat_map(|region| statements(region, &format!("f{at}")))
                    .map(|line| format!("    {line}")),
            );
            for (number, region) in function.task_regions().iter().enumerate() {
                let statements = task_statements(region, &format!("f{at}r{number}"));
                lines.extend(statements.iter().map(|line| format!("    {line}")));
            }
            lines.push("  }".to_owned());
        }
        lines.join("\n") + "\n}\n"
    }
}
