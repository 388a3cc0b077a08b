//! No emulator checks permissions, so each function under test is held to its role here.

use std::ops::{Deref, DerefMut};

use serde_json::Value;

use crate::support::aws::Permission;
use crate::support::{Function, Rig};
use crate::tools::{each, name_in, named_by, properties, resources_of};

/// A function that fails its test if it has made a call that the template does not allow it.
pub struct InRole {
    function: Function,
    handler: &'static str,
    stack: String,
}

impl InRole {
    pub fn start(rig: &Rig, handler: &'static str) -> Self {
        let stack = rig.env["PROMPTMILL_STACK"].clone();
        Self { function: Function::start(rig, handler), handler, stack }
    }
}

impl Deref for InRole {
    type Target = Function;

    fn deref(&self) -> &Function {
        &self.function
    }
}

impl DerefMut for InRole {
    fn deref_mut(&mut self) -> &mut Function {
        &mut self.function
    }
}

impl Drop for InRole {
    fn drop(&mut self) {
        let mut denied = self.proxy.take_usage().permissions;
        denied.retain(|needed| !allows(self.handler, &self.stack, needed));
        assert!(
            denied.is_empty() || std::thread::panicking(),
            "{} may not {denied:?}",
            self.handler
        );
    }
}

fn allows(handler: &str, stack: &str, Permission { action, queue }: &Permission) -> bool {
    let function = resources_of("AWS::Serverless::Function").find(|it| it["Handler"] == handler);
    let policies = each(&function.unwrap()["Policies"]).iter();
    let mut statements = policies.flat_map(|policy| {
        each(&properties(policy["Ref"].as_str().unwrap())["PolicyDocument"]["Statement"])
    });
    let is_the_queue = |arn: &Value| {
        named_by(arn).and_then(|name| name_in(stack, &properties(name)["QueueName"])) == *queue
    };
    statements.any(|statement| {
        statement["Effect"] == "Allow"
            && each(&statement["Action"]).iter().any(|allowed| allowed == action)
            && (queue.is_none() || each(&statement["Resource"]).iter().any(is_the_queue))
    })
}

#[test]
fn no_role_allows_more_than_its_function_has_use_for() {
    for (handler, action, queue) in [
        ("events", "dynamodb:PutItem", None),
        ("api", "ssm:GetParametersByPath", None),
        ("api", "sqs:ReceiveMessage", Some("a-default")),
        ("worker", "sqs:DeleteMessage", Some("a-dlq")),
        ("sweeper", "sqs:SendMessage", Some("another-default")),
    ] {
        let permission = Permission { action: action.into(), queue: queue.map(String::from) };
        assert!(!allows(handler, "a", &permission), "{handler} may {permission:?}");
    }
}
