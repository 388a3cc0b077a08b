//! The pure decision of what a row does next, on random flows.

use std::collections::BTreeMap;

use promptmill::domain::{
    CallId, Entry, Expressions, Failure, FlowState, Graph, GraphError, Node, Output, Plan,
    StepValue,
};

/// Whether each step's `when` holds, and how many items its `each` has.
struct Row(Vec<(bool, usize)>);

impl Expressions for Row {
    fn when(&self, step: usize, _: &[StepValue]) -> Result<bool, Failure> {
        Ok(self.0[step].0)
    }

    fn each(&self, step: usize, _: &[StepValue]) -> Result<String, Failure> {
        Ok(format!("{:?}", vec![0; self.0[step].1]))
    }
}

fn random_flow(random: &mut fastrand::Rng) -> (Graph, Row) {
    let count = random.usize(1..8);
    // Steps may need later ones, as long as there is no cycle.
    let mut ranks: Vec<_> = (0..count).collect();
    random.shuffle(&mut ranks);
    let node = |step: usize| Node {
        needs: (0..count).filter(|other| ranks[*other] < ranks[step] && random.bool()).collect(),
        has_condition: random.bool(),
        has_each: random.bool(),
        ..Node::default()
    };
    let nodes = (0..count).map(node).collect();
    let row = (0..count).map(|_| (random.bool(), random.usize(0..4))).collect();
    (Graph::new(nodes).unwrap(), Row(row))
}

fn answer(call: CallId) -> Entry {
    let output = Output::Answer(format!("{}.{}", call.step, call.item));
    Entry { call, output, cache_key: None, is_reused: false, provenance: None, rejection: None }
}

/// Answers the calls one at a time, in a random order.
fn finish(graph: &Graph, row: &Row, random: &mut fastrand::Rng) -> Vec<StepValue> {
    let (mut state, mut entries) = (FlowState::new(graph), BTreeMap::new());
    loop {
        let plan = state.next(graph, &entries, row);
        assert_eq!(
            plan,
            FlowState::new(graph).next(graph, &entries, row),
            "a new worker would decide otherwise"
        );
        let Plan::Run(calls) = plan else { return state.steps };
        for call in &calls {
            assert!(!entries.contains_key(call), "{call:?} was answered already");
            let needs = &graph.nodes()[usize::from(call.step)].needs;
            assert!(needs.iter().all(|needed| state.steps[*needed].json().is_some()));
        }
        let call = *random.choice(&calls).unwrap();
        entries.insert(call, answer(call));
    }
}

#[test]
fn every_order_of_answers_gives_the_same_values() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (graph, row) = random_flow(&mut random);
        let values = finish(&graph, &row, &mut random);
        assert_eq!(values, finish(&graph, &row, &mut random), "seed {seed}");
        for (step, node) in graph.in_order() {
            let needs_skipped =
                node.needs.iter().any(|needed| values[*needed] == StepValue::Skipped);
            let is_skipped = if node.has_condition { !row.0[step].0 } else { needs_skipped };
            assert_eq!(values[step] == StepValue::Skipped, is_skipped, "seed {seed}");
            assert!(values[step].json().is_some(), "seed {seed}");
        }
    }
}

#[test]
fn a_cycle_is_named_without_the_steps_that_lead_to_it() {
    let nodes = [1, 2, 1].map(|needed| Node { needs: vec![needed], ..Node::default() });
    assert_eq!(Graph::new(nodes.into()).unwrap_err(), GraphError::Cycle(vec![1, 2]));
}
