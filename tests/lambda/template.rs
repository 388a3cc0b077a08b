//! The template, held against the code.

use promptmill::backend::aws::resources::{
    self, BILLING_MODE, DUE_INDEX, KeySchema, Names, TABLE_KEY,
};
use promptmill::domain::QUEUES;
use promptmill::ports::DEAD_LETTER_QUEUE;
use serde_json::{Value, json};

use crate::tools::{name_in, named_by, output, properties, resources_of, tool};

#[test]
fn it_passes_cfn_lint() {
    output(tool("cfn-lint").args(["--include-checks", "I", "--template", "infra/template.yaml"]));
}

#[test]
fn its_table_and_bucket_are_those_that_init_makes() {
    let (table, names) = (properties("Table"), Names::new("a").unwrap());
    let schema = |KeySchema { hash, range }| json!([{"AttributeName": hash.name, "KeyType": "HASH"}, {"AttributeName": range.name, "KeyType": "RANGE"}]);
    let attributes = [TABLE_KEY.hash, TABLE_KEY.range, DUE_INDEX.key.hash, DUE_INDEX.key.range]
        .map(|it| json!({"AttributeName": it.name, "AttributeType": it.kind}));
    assert_eq!(name_in("a", &table["TableName"]), Some(names.table()));
    assert_eq!(table["BillingMode"], BILLING_MODE);
    assert_eq!(table["AttributeDefinitions"], json!(attributes));
    assert_eq!(table["KeySchema"], schema(TABLE_KEY));
    assert_eq!(
        table["GlobalSecondaryIndexes"],
        json!([{"IndexName": DUE_INDEX.name, "KeySchema": schema(DUE_INDEX.key), "Projection": {"ProjectionType": DUE_INDEX.projection}}])
    );
    assert_eq!(
        name_in("a", &properties("Bucket")["BucketName"]),
        Some(names.bucket("${AWS::AccountId}", "${AWS::Region}"))
    );
}

#[test]
fn its_queues_are_those_that_init_makes() {
    let names = Names::new("a").unwrap();
    let work = QUEUES.map(|name| (name, resources::work_queue("DeadLetterQueue")));
    for (name, attributes) in
        work.into_iter().chain([(DEAD_LETTER_QUEUE, resources::dead_letter_queue())])
    {
        let is_it = |it: &&Value| name_in("a", &it["QueueName"]) == Some(names.queue(name));
        let mut queue = resources_of("AWS::SQS::Queue").find(is_it).unwrap().clone();
        if let Some(target) = queue.pointer_mut("/RedrivePolicy/deadLetterTargetArn") {
            *target = json!(named_by(target));
        }
        queue.as_object_mut().unwrap().remove("QueueName");
        let parsed = |(name, value): (_, String)| (name, value.parse::<Value>().unwrap());
        assert_eq!(queue, attributes.into_iter().map(parsed).collect::<Value>());
    }
}

#[test]
fn the_worker_may_loop_and_report_partial_failures_on_every_queue() {
    let worker = properties("WorkerFunction");
    assert_eq!(worker["RecursiveLoop"], "Allow");
    let sources = worker["Events"].as_object().unwrap();
    assert_eq!(sources.len(), QUEUES.len());
    for source in sources.values().map(|source| &source["Properties"]) {
        assert_eq!(source["FunctionResponseTypes"], json!(["ReportBatchItemFailures"]));
        assert!(source["ScalingConfig"].get("MaximumConcurrency").is_some());
        // Nothing extends a message's visibility on Lambda.
        let queue = properties(named_by(&source["Queue"]).unwrap());
        assert!(worker["Timeout"].as_u64().unwrap() < queue["VisibilityTimeout"].as_u64().unwrap());
    }
}
