//! Copies a back end to files and back, without the help of promptmill.

use std::fs;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::history::Memories;
use crate::support::Rig;

pub fn empty_like(rig: &Rig) -> Rig {
    #[cfg(feature = "aws")]
    if rig.stack.is_some() {
        return Rig::aws();
    }
    assert!(rig.sqlite().is_some());
    Rig::embedded()
}

pub fn take(rig: &Rig, memories: &Memories, folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    #[cfg(feature = "aws")]
    if let Some(stack) = &rig.stack {
        save(&folder.join("aws.json"), &aws::Contents::of(stack));
        return save(&folder.join("aws-memories.json"), memories);
    }
    let copy = folder.join("embedded.db");
    rig.sqlite().unwrap().execute("VACUUM INTO ?", [copy.to_str()]).unwrap();
    save(&folder.join("embedded-memories.json"), memories);
}

pub fn restore(rig: &Rig, folder: &Path) -> Memories {
    #[cfg(feature = "aws")]
    if let Some(stack) = &rig.stack {
        load::<aws::Contents>(&folder.join("aws.json")).put_in(stack);
        return load(&folder.join("aws-memories.json"));
    }
    rig.write("data/promptmill.db", fs::read(folder.join("embedded.db")).unwrap());
    // A copy is not in WAL mode, and messages expire after a month.
    let refresh = "PRAGMA journal_mode = WAL; UPDATE messages SET visible_at = unixepoch() * 1000";
    rig.sqlite().unwrap().execute_batch(refresh).unwrap();
    load(&folder.join("embedded-memories.json"))
}

pub fn mark_records_as_format(rig: &Rig, format: u8) {
    #[cfg(feature = "aws")]
    if let Some(stack) = &rig.stack {
        return aws::mark_records_as_format(stack, format);
    }
    rig.sqlite().unwrap().execute("UPDATE records SET value = ?", [[format]]).unwrap();
}

/// A file that is there already belongs to a release, and is not replaced.
fn save(path: &Path, value: &impl Serialize) {
    serde_json::to_writer_pretty(fs::File::create_new(path).unwrap(), value).unwrap();
}

fn load<T: DeserializeOwned>(path: &Path) -> T {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[cfg(feature = "aws")]
mod aws {
    use std::collections::BTreeMap;

    use base64::prelude::{BASE64_STANDARD, Engine};
    use reqwest::Method;
    use serde::{Deserialize, Serialize};
    use serde_json::{Value, json};

    use crate::support::aws::TestStack;

    #[derive(Serialize, Deserialize)]
    pub struct Contents {
        items: Vec<Value>,
        /// In Base64, by name.
        objects: BTreeMap<String, String>,
        /// By queue.
        messages: BTreeMap<String, Vec<Value>>,
    }

    impl Contents {
        pub fn of(stack: &TestStack) -> Self {
            let object = |(name, _): (String, u64)| {
                let body = BASE64_STANDARD.encode(stack.s3(Method::GET, &name, Vec::new()));
                (name, body)
            };
            let queues = ["high", "default", "low", "dlq"];
            Self {
                items: stack.items(),
                objects: stack.objects().into_iter().map(object).collect(),
                messages: queues.map(|queue| (queue.into(), bodies(stack, queue))).into(),
            }
        }

        pub fn put_in(self, stack: &TestStack) {
            for item in self.items {
                stack.dynamodb("PutItem", json!({"Item": item}));
            }
            for (name, body) in self.objects {
                stack.s3(Method::PUT, &name, BASE64_STANDARD.decode(body).unwrap());
            }
            for (queue, bodies) in self.messages {
                for body in bodies {
                    stack.sqs("SendMessage", &queue, json!({"MessageBody": body}));
                }
            }
        }
    }

    fn bodies(stack: &TestStack, queue: &str) -> Vec<Value> {
        let receive = || {
            let mut reply = stack.sqs("ReceiveMessage", queue, json!({"VisibilityTimeout": 900}));
            reply.pointer_mut("/Messages/0/Body").map(Value::take)
        };
        std::iter::from_fn(receive).collect()
    }

    pub fn mark_records_as_format(stack: &TestStack, format: u8) {
        for mut item in stack.items() {
            item["b"] = json!({"B": BASE64_STANDARD.encode([format])});
            stack.dynamodb("PutItem", json!({"Item": item}));
        }
    }
}
