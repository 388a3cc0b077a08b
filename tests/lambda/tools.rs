//! SAM's tools, and the template as they read it.

use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::python::ROOT;
use crate::support::Rig;
use crate::support::aws::Endpoint;

static TOOLS: LazyLock<String> = LazyLock::new(|| {
    output(Command::new(format!("{ROOT}/scripts/venv")).args(["sam", "infra/requirements.txt"]))
});

pub static TEMPLATE: LazyLock<Value> = LazyLock::new(|| {
    let script = "import json, samtranslator.yaml_helper as sam
print(json.dumps(sam.yaml_parse(open('infra/template.yaml').read())))";
    serde_json::from_str(&output(tool("python").args(["-c", script]))).unwrap()
});

pub fn tool(name: &str) -> Command {
    Command::new(format!("{}/bin/{name}", *TOOLS))
}

/// Runs a command that must succeed, in the project's folder.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let output = command.current_dir(ROOT).output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{command:?} failed:\n{stdout}\n{stderr}");
    stdout.trim().to_owned()
}

/// Calls the emulator through boto3, for the services that promptmill has no client of.
#[track_caller]
pub fn aws(service: &str, action: &str, arguments: &Value) -> Value {
    let script = "import boto3, json, sys
_, endpoint, service, action, arguments = sys.argv
call = getattr(boto3.client(service, endpoint_url=endpoint), action)
print(json.dumps(call(**json.loads(arguments)), default=str))";
    let emulator = Endpoint::ministack();
    let arguments = ["-c", script, emulator.url(), service, action, &arguments.to_string()];
    serde_json::from_str(&output(tool("python").args(arguments))).unwrap()
}

#[track_caller]
pub fn properties(resource: &str) -> &'static Value {
    TEMPLATE["Resources"][resource].get("Properties").unwrap()
}

pub fn resources_of(kind: &str) -> impl Iterator<Item = &'static Value> {
    let resources = TEMPLATE["Resources"].as_object().unwrap().values();
    resources.filter(move |it| it["Type"] == kind).map(|it| &it["Properties"])
}

/// The resource that a `Fn::GetAtt` names.
pub fn named_by(attribute: &Value) -> Option<&str> {
    attribute["Fn::GetAtt"][0].as_str()
}

/// CloudFormation takes one value in place of a list of one.
pub fn each(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// A name in the template, as it comes out for the stack `stack`.
pub fn name_in(stack: &str, name: &Value) -> Option<String> {
    Some(name["Fn::Sub"].as_str()?.replace("${AWS::StackName}", stack))
}

/// Gives the rig's functions their provider key the way that a deployment does.
pub fn store_key(rig: &Rig, variable: &str, key: &str) {
    let name = format!("/promptmill/{}/{variable}", rig.env["PROMPTMILL_STACK"]);
    let parameter = json!({"Name": name, "Value": key, "Type": "SecureString", "Overwrite": true});
    aws("ssm", "put_parameter", &parameter);
}
