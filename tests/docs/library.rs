//! The library's surface, through nothing but the crate's root.

use std::future::pending;

use futures::{StreamExt, TryStreamExt};
use promptmill::{
    Error, Input, JobId, JobQueue, JobRequest, JobState, ResultStatus, ResultView, ResumeRequest,
    RetryRequest, Settings,
};
use serde_json::json;

use crate::support::Rig;

/// The test's own variables could name a real provider, so the mock gets a name of its own.
fn settings(rig: &Rig) -> Settings {
    let file = format!(
        "model = 'mock'\nprovider = 'mock'\nproviders.mock.base_url = '{}'",
        rig.provider.url
    );
    Settings { data_dir: Some(rig.path("data")), ..toml::from_str(&file).unwrap() }
}

async fn open(rig: &Rig) -> JobQueue {
    JobQueue::open(&settings(rig)).await.unwrap()
}

async fn submit(queue: &JobQueue, prompts: &[&str]) -> JobId {
    let items = Input::Items(prompts.iter().map(|prompt| json!(prompt)).collect());
    queue.submit(JobRequest::default(), items).await.unwrap().job_id
}

async fn results(queue: &JobQueue, id: JobId) -> Vec<ResultView> {
    queue.results(id).await.unwrap().try_collect().await.unwrap()
}

#[tokio::test]
async fn results_come_in_order_and_the_commands_see_the_same_job() {
    let rig = Rig::embedded();
    let (queue, prompts) = (open(&rig).await, ["<<sleep:300>>", "b", "c"]);
    let id = submit(&queue, &prompts).await;
    assert_eq!(submit(&queue, &prompts).await, id);

    let results = queue.work_until(results(&queue, id)).await.unwrap();
    let outputs: Vec<_> = results.into_iter().filter_map(|result| result.output).collect();
    assert_eq!(outputs, prompts);
    assert_eq!(rig.status(&id.to_string())["state"], "succeeded");
}

#[tokio::test]
async fn a_document_is_split_and_reduced_by_a_worker_elsewhere() {
    let rig = Rig::embedded();
    rig.write("promptmill.toml", format!("providers.mock.base_url = '{}'", rig.provider.url));
    let (queue, _worker) = (open(&rig).await, rig.start("worker"));
    let request = JobRequest {
        prompt: Some("{{text|trim}}".into()),
        reduce: Some("[{{text}}]".into()),
        chunk_size: Some(12),
        ..JobRequest::default()
    };
    let job = queue.submit(request, Input::Document("One part.\n\nAnother.".into())).await;
    let result = queue.wait(job.unwrap().job_id).await.unwrap().result.unwrap();
    assert_eq!((result.chunks, result.summary.unwrap().as_str()), (2, "[One part.\n\nAnother.]"));
}

#[tokio::test]
async fn a_job_is_steered_while_a_task_works() {
    let rig = Rig::embedded();
    let queue = open(&rig).await;
    let id = submit(&queue, &["a", "<<length>>"]).await;
    assert_eq!(queue.pause(id).await.unwrap().state, JobState::Paused);
    let worker = queue.clone();
    tokio::spawn(async move { worker.work_until(pending::<()>()).await });

    queue.resume(id, &ResumeRequest::default()).await.unwrap();
    assert_eq!(queue.wait(id).await.unwrap().state, JobState::Failed);
    let longer = RetryRequest { max_tokens: Some(1000), ..RetryRequest::default() };
    queue.retry(id, &longer).await.unwrap();
    assert_eq!(queue.wait(id).await.unwrap().state, JobState::Succeeded);
    assert_eq!(rig.provider.ledger().billed["a"], 1);
    assert!(matches!(queue.work_until(async {}).await, Err(Error::Conflict(_))));

    let held = submit(&queue, &["<<hold>>"]).await;
    queue.cancel(held).await.unwrap();
    assert_eq!(results(&queue, held).await[0].status, ResultStatus::Canceled);
    queue.delete(held).await.unwrap();
    assert!(matches!(queue.job(held).await, Err(Error::NotFound)));
}

#[tokio::test]
async fn the_results_of_a_job_that_pauses_end_with_the_reason() {
    let rig = Rig::embedded();
    rig.provider.mood().down = Some((401, "invalid_api_key"));
    let queue = open(&rig).await;
    let results = queue.results(submit(&queue, &["a"]).await).await.unwrap();
    let items: Vec<_> = queue.work_until(results.collect()).await.unwrap();
    assert!(
        matches!(&items[..], [Err(Error::Conflict(why))] if why.contains("invalid_api_key")),
        "{items:?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_that_is_dropped_gives_its_calls_up_for_the_next() {
    let rig = Rig::embedded();
    let queue = open(&rig).await;
    let id = submit(&queue, &["<<hold>>"]).await;
    let worker = queue.clone();
    let task = tokio::spawn(async move { worker.work_until(pending::<()>()).await });
    rig.provider.until("the call is in flight", |ledger| ledger.in_flight == 1);
    task.abort();
    rig.provider.until("it is given up", |ledger| ledger.in_flight == 0);

    rig.provider.release();
    assert_eq!(queue.work_until(results(&queue, id)).await.unwrap().len(), 1);
    assert_eq!(rig.provider.ledger().calls(), 2);
}

#[tokio::test]
async fn settings_that_it_cannot_follow_are_refused() {
    let rig = Rig::embedded();
    let remote = Settings { url: Some(rig.provider.url.clone()), ..settings(&rig) };
    let misnamed = Settings { queues: vec!["dlq".into()], ..settings(&rig) };
    for (settings, cause) in [(remote, "PROMPTMILL_URL"), (misnamed, "cannot name a queue")] {
        let error = JobQueue::open(&settings).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
