//! SAM's tools, and the template as they translate it.

use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::python::ROOT;
use crate::support::aws::Endpoint;
use crate::support::{Rig, venv};

static TOOLS: LazyLock<String> = LazyLock::new(|| venv::bin("sam", "infra/requirements.txt"));

/// What CloudFormation is given, with all that SAM adds.
pub static TEMPLATE: LazyLock<Value> = LazyLock::new(|| {
    let script = "import json
from samtranslator.translator.transform import transform
from samtranslator.yaml_helper import yaml_parse
template = yaml_parse(open('infra/template.yaml').read())
template['Globals']['Function']['CodeUri'] = 's3://bucket/package.zip'
print(json.dumps(transform(template, {}, None)))";
    let mut python = tool("python");
    python.args(["-c", script]).env("AWS_DEFAULT_REGION", "us-east-1");
    serde_json::from_str(&output(&mut python)).unwrap()
});

pub fn tool(name: &str) -> Command {
    Command::new(format!("{}/{name}", *TOOLS))
}

/// `scripts/deploy`, for the rig's stack.
pub fn deploy_script(rig: &Rig) -> Command {
    let mut command = Command::new(format!("{ROOT}/scripts/deploy"));
    with_documented_variables(&mut command, rig);
    command
}

/// Of AWS's and promptmill's variables, leaves only those that docs/aws.md has the user set, and
/// those that keep the command on the emulator.
pub fn with_documented_variables<'a>(command: &'a mut Command, rig: &Rig) -> &'a mut Command {
    for (name, _) in std::env::vars() {
        if name.starts_with("AWS_") || name.starts_with("PROMPTMILL_") {
            command.env_remove(name);
        }
    }
    command.envs([
        ("AWS_REGION", "us-east-1"),
        ("PROMPTMILL_BACKEND", "aws"),
        ("PROMPTMILL_STACK", &rig.env["PROMPTMILL_STACK"]),
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
        ("AWS_ENDPOINT_URL", Endpoint::ministack().url()),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    ])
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
call = getattr(boto3.client(service, 'us-east-1', endpoint_url=endpoint), action)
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

pub fn function(handler: &str) -> &'static Value {
    resources_of("AWS::Lambda::Function").find(|it| it["Handler"] == handler).unwrap()
}

/// The handler that API Gateway streams a GET of this path from, such as `/jobs/{id}/events`.
pub fn streaming_handler(path: &str) -> &'static str {
    let method = &properties("Gateway")["Body"]["paths"][path]["get"];
    let integration = &method["x-amazon-apigateway-integration"];
    assert_eq!(integration["responseTransferMode"], "STREAM", "{path}");
    let uri = integration["uri"]["Fn::Sub"].as_str().unwrap();
    let function = uri.split_once("/functions/${").unwrap().1.split_once('.').unwrap().0;
    properties(function)["Handler"].as_str().unwrap()
}

/// The resource that a `Fn::GetAtt` names.
pub fn named_by(attribute: &Value) -> Option<&str> {
    attribute["Fn::GetAtt"][0].as_str()
}

/// CloudFormation takes one value in place of a list of one.
pub fn each(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(values) => values,
        value => std::slice::from_ref(value),
    }
}

/// A name in the template, as it comes out for the stack `stack`.
pub fn name_in(stack: &str, name: &Value) -> Option<String> {
    Some(name["Fn::Sub"].as_str()?.replace("${AWS::StackName}", stack))
}

/// Gives the rig's functions a secret the way that a deployment does.
pub fn store_key(rig: &Rig, variable: &str, key: &str) {
    let name = format!("/promptmill/{}/{variable}", rig.env["PROMPTMILL_STACK"]);
    let parameter = json!({"Name": name, "Value": key, "Type": "SecureString", "Overwrite": true});
    aws("ssm", "put_parameter", &parameter);
}
