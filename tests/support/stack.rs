//! What a test stack holds, by plain requests to the emulator.

use bytes::Bytes;
use promptmill::backend::aws::resources::{Names, TABLE_KEY};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::Inventory;
use super::aws::{Endpoint, TestStack};
use super::function::RUNTIME;

impl TestStack {
    pub fn bucket(&self) -> String {
        Names::new(&self.name).unwrap().bucket("000000000000", "us-east-1")
    }

    pub fn dynamodb(&self, action: &str, mut arguments: Value) -> Value {
        arguments["TableName"] = Names::new(&self.name).unwrap().table().into();
        call(&format!("DynamoDB_20120810.{action}"), &arguments)
    }

    pub fn sqs(&self, action: &str, queue: &str, mut arguments: Value) -> Value {
        let name = json!({"QueueName": Names::new(&self.name).unwrap().queue(queue)});
        arguments["QueueUrl"] = call("AmazonSQS.GetQueueUrl", &name)["QueueUrl"].take();
        call(&format!("AmazonSQS.{action}"), &arguments)
    }

    pub fn s3(&self, method: Method, object: &str, body: Vec<u8>) -> Bytes {
        send(request(method, &format!("{}/{object}", self.bucket())).body(body))
    }

    /// In DynamoDB's own JSON.
    pub fn items(&self) -> Vec<Value> {
        let (mut items, mut arguments) = (Vec::new(), json!({}));
        loop {
            let mut page = self.dynamodb("Scan", arguments);
            items.append(page["Items"].as_array_mut().unwrap());
            let Some(last) = page.get("LastEvaluatedKey") else { return items };
            arguments = json!({"ExclusiveStartKey": last});
        }
    }

    /// Their names and sizes.
    pub fn objects(&self) -> Vec<(String, u64)> {
        let listing = send(request(Method::GET, &format!("{}?list-type=2", self.bucket())));
        let listing = std::str::from_utf8(&listing).unwrap();
        assert_eq!(element(listing, "IsTruncated"), "false");
        let object = |xml| (element(xml, "Key").to_owned(), element(xml, "Size").parse().unwrap());
        listing.split("<Contents>").skip(1).map(object).collect()
    }

    pub(super) fn inventory(&self) -> Inventory {
        let items = self.items().into_iter().map(|item| {
            let partition = item[TABLE_KEY.hash.name]["S"].as_str().unwrap();
            (partition.to_owned(), item.to_string().len() as u64)
        });
        let (names, sizes): (Vec<_>, Vec<_>) = items.chain(self.objects()).unzip();
        Inventory { names, bytes: sizes.iter().sum() }
    }
}

fn call(target: &str, arguments: &Value) -> Value {
    let request = request(Method::POST, "")
        .header("x-amz-target", target)
        .header("content-type", "application/x-amz-json-1.0");
    serde_json::from_slice(&send(request.body(arguments.to_string()))).unwrap()
}

fn request(method: Method, path: &str) -> RequestBuilder {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    client.request(method, format!("{}/{path}", Endpoint::ministack().url()))
}

fn send(request: RequestBuilder) -> Bytes {
    let reply = async { request.send().await?.error_for_status()?.bytes().await };
    RUNTIME.block_on(reply).unwrap()
}

fn element<'a>(xml: &'a str, name: &str) -> &'a str {
    xml.split_once(&format!("<{name}>")).unwrap().1.split_once('<').unwrap().0
}
