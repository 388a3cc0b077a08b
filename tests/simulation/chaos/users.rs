//! What people do in a random run. Any request may fail, and its client may crash halfway.

use std::sync::Arc;

use promptmill::domain::{JobId, QUEUES};
use promptmill::engine::{Order, Repeat, ResumeRequest, RetryRequest, Scope};
use promptmill::ports::{DEAD_LETTER_QUEUE, Outgoing, Queue, Receive};
use promptmill::service::{DeadLetterAction, DeadLetterFilter};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::reader::Reader;
use crate::world::{MAIN, OTHER, POOL, Process, Submission, World, rows, secs};

/// A tenant with a budget, and one without.
pub const CAPPED: &str = "capped";
pub const FREE: &str = "free";

pub struct Users {
    world: Arc<World>,
    submissions: Vec<Submission>,
    requests: Vec<(Process, JoinHandle<()>)>,
    readers: Vec<JoinHandle<Reader>>,
    stop_reading: CancellationToken,
}

impl Users {
    pub fn new(world: &Arc<World>) -> Self {
        Self {
            world: world.clone(),
            submissions: Vec::new(),
            requests: Vec::new(),
            readers: Vec::new(),
            stop_reading: CancellationToken::new(),
        }
    }

    pub fn act(&mut self) {
        let world = self.world.clone();
        let jobs: Vec<_> =
            world.audit.lock().living().map(|history| history.job.reference()).collect();
        if jobs.is_empty() || world.chance(0.25) {
            let submission = self.think_of_a_job();
            return self.request(async move |client| drop(client.submit(&submission).await));
        }
        let job = world.pick(&jobs);
        if world.chance(0.2) {
            let reader = Reader::new(&world, job, world.pick(&[Order::Input, Order::Completion]));
            self.readers.push(tokio::spawn(reader.read_fitfully(self.stop_reading.clone())));
        } else {
            self.request(async move |client| steer(&world, &client, job.id).await);
        }
    }

    fn request<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        request: impl FnOnce(Process) -> F,
    ) {
        let client = self.world.client();
        if self.world.chance(0.2) {
            client.crash_at_step(self.world.within(0..24));
        }
        self.requests.push((client.clone(), tokio::spawn(request(client))));
    }

    fn think_of_a_job(&mut self) -> Submission {
        let world = &self.world;
        let name = self.submissions.len().to_string();
        let submission = if self.submissions.is_empty() || world.chance(0.7) {
            new_job(world, &name)
        } else if world.chance(0.5) {
            world.pick(&self.submissions)
        } else {
            // Other job, same prompts: these are the answers to reuse.
            Submission { repeat: Repeat::Key(name), ..world.pick(&self.submissions) }
        };
        self.submissions.push(submission.clone());
        submission
    }

    pub async fn finish_acting(&self) {
        let is_over = |(client, request): &(Process, JoinHandle<()>)| {
            client.is_dead() || request.is_finished()
        };
        self.world.until("every request returns", || self.requests.iter().all(is_over)).await;
    }

    pub async fn check_readers(self) {
        self.stop_reading.cancel();
        for reader in self.readers {
            reader.await.unwrap().read_the_rest().await;
        }
    }
}

fn new_job(world: &World, name: &str) -> Submission {
    let mut job = rows(name, world.pick(&[1, 2, 5, 12, 30]));
    job.tenant = world.pick(&[CAPPED, FREE]);
    if world.chance(0.3) {
        job.repeat = Repeat::WhileUnfinished;
    }
    let quirk =
        world.pick(&["", "", " doomed", " cursed", " wordy", &" long".repeat(400)]).to_owned();
    job.rows.iter_mut().filter(|_| world.chance(0.25)).for_each(|row| row.push_str(&quirk));
    job = match world.within(0..8) {
        0..2 => job.falling_back_to(OTHER),
        2 => job.with(|request| request.provider = Some(OTHER.into())).falling_back_to(MAIN),
        3..5 => job.with(|request| request.provider = Some(POOL.into())),
        _ => job,
    };
    let from_now = |most| (world.now() + secs(world.within(1..most))).into();
    job.at_once(world.pick(&[1, 3, 8, 64])).with(|request| {
        request.queue = Some(world.pick(&QUEUES).into());
        request.user_id = world.pick(&[None, Some("a"), Some("b")]).map(String::from);
        request.reduce = world.chance(0.3).then(|| "{{text}}".into());
        request.chunk_size = Some(world.pick(&[30, 4000]));
        request.cache = world.chance(0.5);
        request.max_attempts = Some(world.within(1..4) as u32);
        request.budget_usd = world.chance(0.3).then(|| world.within(0..20) as f64 / 10.0);
        request.timeout_seconds = world.chance(0.1).then_some(4.0);
        request.chunk_deadline_seconds = world.chance(0.1).then_some(8.0);
        request.run_at = world.chance(0.1).then(|| from_now(20));
        request.deadline = world.chance(0.1).then(|| from_now(40));
    })
}

async fn steer(world: &World, client: &Process, id: JobId) {
    let (services, all) = (&client.services, Scope::Everyone);
    match world.within(0..16) {
        0 => drop(services.engine.jobs.cancel(all, id).await),
        1 => drop(services.engine.jobs.delete(all, id).await),
        2..5 => drop(services.engine.jobs.pause(all, id).await),
        5..9 => {
            let provider = world.chance(0.2).then(|| world.pick(&[MAIN, OTHER, POOL]).into());
            let request = ResumeRequest { provider, ..Default::default() };
            drop(services.engine.jobs.resume(all, id, &request).await);
        }
        9..12 => {
            let request = RetryRequest {
                max_tokens: world.chance(0.3).then(|| world.within(10..200) as u32),
                ..Default::default()
            };
            drop(services.engine.jobs.retry(all, id, &request).await);
        }
        12..14 => drop(
            services
                .dead_letters
                .apply(&DeadLetterFilter::default(), DeadLetterAction::Redrive)
                .await,
        ),
        _ => copy_dead_letters(world).await,
    }
}

/// As a redrive that was cut short leaves things: each letter stays, and copies go to work now and
/// much later.
async fn copy_dead_letters(world: &World) {
    let peek = Receive { max: 10, lease: secs(0), wait: secs(0), stop: CancellationToken::new() };
    for letter in world.queue.receive(DEAD_LETTER_QUEUE, peek).await.unwrap() {
        let copy = |delay| Outgoing { body: letter.body.clone(), delay, group: String::new() };
        world
            .queue
            .send(QUEUES[1], vec![copy(secs(0)), copy(secs(world.within(0..30)))])
            .await
            .unwrap();
    }
}
