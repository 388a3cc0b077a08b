//! What `scripts/deploy` checks and decides before its long build.

use std::process::Command;

use axum::{Json, Router};
use serde_json::json;
use tokio::runtime::Runtime;

use crate::python::ROOT;
use crate::support::Rig;
use crate::tools::{deploy_script, tool, with_documented_variables};

/// Runs `command` on an account whose Lambda quota has room for `quota` invocations. Returns its
/// exit status and all that it wrote.
fn on_account(quota: u32, command: &mut Command) -> (i32, String) {
    let runtime = Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let lambda = format!("http://{}", listener.local_addr().unwrap());
    let settings = json!({"AccountLimit": {"UnreservedConcurrentExecutions": quota}});
    let router = Router::new().fallback(async move || Json(settings));
    runtime.spawn(axum::serve(listener, router).into_future());

    let output = command.env("AWS_ENDPOINT_URL_LAMBDA", lambda).output().unwrap();
    let written = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
    (output.status.code().unwrap(), written)
}

#[test]
fn the_stack_is_fitted_into_the_quota_and_the_region_is_that_of_aws_region() {
    let rig = Rig::before_deployment();
    for (quota, chosen) in [
        (10, "ReserveConcurrency=false WorkerConcurrency=2"),
        (211, "ReserveConcurrency=false"),
        (212, "ReserveConcurrency=true"),
    ] {
        let mut preflight = tool("python");
        with_documented_variables(&mut preflight, &rig).env("AWS_REGION", "eu-west-1");
        let (status, written) =
            on_account(quota, preflight.args([&format!("{ROOT}/infra/preflight.py"), "a"]));
        assert_eq!(status, 0, "{written}");
        assert!(written.contains(&format!("eu-west-1 {chosen}\n")), "{written}");
    }
}

#[test]
fn what_would_fail_after_the_build_is_refused_before_it() {
    let rig = Rig::before_deployment();
    for (unset, arguments, remedy) in [
        (&["AWS_REGION"][..], "", "set AWS_REGION"),
        (&["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "", "set AWS_PROFILE"),
        (&[], "WorkerConcurrency=5", "give WorkerConcurrency=2"),
        (&[], "ReserveConcurrency=true", "Service Quotas"),
        (&[], "WorkerMemory=1", "from 256 to 10240"),
        (&[], "Workers=5", "there is no parameter Workers"),
        (&[], "--binary /dev/null", "not a Linux program"),
    ] {
        let mut deploy = deploy_script(&rig);
        for name in unset {
            deploy.env_remove(name);
        }
        let (status, written) = on_account(10, deploy.args(arguments.split_whitespace()));
        assert!(status == 2 && written.contains(remedy), "{status}: {written}");
    }
}
