//! The design network's forward pass in candle, and how unlikely it finds the answers of some lessons.

use anyhow::Result;
use candle_core::Tensor;
use nestfuse_explore::fill::{Head, Lesson};
use nestfuse_policy::design::layer_name;

use crate::learner::{Variables, log_softmax_runs, vector};

/// The log-probability of each lesson's answer. All are of `head`.
fn likelihoods(variables: &Variables, head: Head, lessons: &[&Lesson]) -> Result<Tensor> {
    let (mut contexts, mut rows) = (Vec::new(), Vec::new());
    let (mut owners, mut answers, mut widths) = (Vec::<u32>::new(), Vec::new(), Vec::new());
    for (owner, Lesson { question, answer }) in (0..).zip(lessons) {
        answers.push((owners.len() + answer) as u32);
        owners.resize(owners.len() + question.options(), owner);
        widths.push(question.options());
        contexts.extend_from_slice(&question.context);
        rows.extend_from_slice(&question.rows);
    }
    let name = |layer: &str| layer_name(head, layer);
    let [context, row] = head.widths();
    let shared = variables.linear(&name("context"), &vector(&contexts)?.reshape(((), context))?)?;
    let own = vector(&rows)?.reshape(((), row))?.matmul(variables.get(&name("option")))?;
    let first = (own + shared.index_select(&vector(&owners)?, 0)?)?.relu()?;
    let logits =
        variables.linear_relu(&name("second"), &first)?.matmul(variables.get(&name("score")))?;
    Ok(log_softmax_runs(&logits, &widths)?.index_select(&vector(&answers)?, 0)?)
}

/// The mean over `lessons`, of which there must be some.
pub fn loss(variables: &Variables, lessons: &[Lesson]) -> Result<Tensor> {
    let mut all = Vec::new();
    for head in Head::TILING.into_iter().chain([Head::Streaming]) {
        let own: Vec<&Lesson> =
            lessons.iter().filter(|lesson| lesson.question.head == head).collect();
        if !own.is_empty() {
            all.push(likelihoods(variables, head, &own)?);
        }
    }
    Ok(Tensor::cat(&all, 0)?.mean_all()?.neg()?)
}

#[cfg(test)]
mod tests {
    use nestfuse_explore::fill::{DesignGuide, Method, Question};
    use nestfuse_policy::Networks;

    use super::*;
    use crate::{design::Case, run::generator};

    #[test]
    fn candle_and_ndarray_agree_on_each_head() {
        let network = Networks::embedded().design;
        let mut all = Vec::new();
        for mut case in Case::all(5, 0..8).unwrap().into_iter().flatten() {
            case.search(&[(Method::Anneal, 1), (Method::Guided(&network), 4)], 0);
            all.extend((0..6).flat_map(|stream| case.lessons(&mut generator(5, stream))));
        }
        let variables = Variables::of(network.parameters()).unwrap();
        for head in Head::TILING {
            let own: Vec<&Lesson> =
                all.iter().filter(|lesson| lesson.question.head == head).collect();
            assert!(own.len() > 5, "{head:?}");
            let logs = likelihoods(&variables, head, &own).unwrap().to_vec1::<f32>().unwrap();
            for (Lesson { question, answer }, log) in own.into_iter().zip(logs) {
                assert!((network.answer(question)[*answer] - log.exp()).abs() < 1e-5);
            }
        }
    }

    #[test]
    fn candle_and_ndarray_agree_on_streaming() {
        let (network, head) = (Networks::embedded().streaming, Head::Streaming);
        let figures = |count: usize| (0..count).map(|at| (at as f32).sin()).collect();
        let [context, row] = head.widths();
        let question = Question { head, context: figures(context), rows: figures(4 * row) };
        let lesson = Lesson { question, answer: 2 };
        let logs = likelihoods(&Variables::of(network.parameters()).unwrap(), head, &[&lesson]);
        let log = logs.unwrap().to_vec1::<f32>().unwrap()[0];
        assert!((network.answer(&lesson.question)[2] - log.exp()).abs() < 1e-5);
    }
}
