//! Someone who submits a job, follows it, mends its failures and checks it, through either server.

use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::client::{Answer, Client, text};
use crate::fleet::Servers;
use crate::order::{Order, Whim};
use crate::reader::Reader;

/// A job needs a few seconds. One that takes this long has hung.
const JOB_TIME_MAX: Duration = Duration::from_secs(240);

/// A job that is over for good.
pub struct Outcome {
    pub name: String,
    pub job: String,
    pub is_canceled: bool,
    /// All that it has stored, its summary included.
    pub answers: Vec<String>,
    pub retries: usize,
    pub redrives: usize,
    pub is_deleted: bool,
    pub time: std::ops::Range<Instant>,
}

pub struct User<'a> {
    servers: &'a Servers,
    key: &'a str,
    admin_key: &'a str,
    /// For jobs alone, so that the seed gives the same ones whatever the timing.
    ideas: Rng,
    rng: Rng,
    job_began: Instant,
}

impl<'a> User<'a> {
    pub fn new(servers: &'a Servers, key: &'a str, admin_key: &'a str, mut rng: Rng) -> Self {
        Self { servers, key, admin_key, ideas: rng.fork(), rng, job_began: Instant::now() }
    }

    pub fn see_a_job_through(&mut self) -> Outcome {
        self.job_began = Instant::now();
        let order = Order::think_of(&mut self.ideas);
        let job = self.submit(&order);
        self.indulge(&order, &job);

        let (mut reader, mut retries, mut redrives) = (Reader::of(&order), 0, 0);
        let end = loop {
            let end = self.persist(&job, |server| reader.follow(&server, &job));
            if end["state"] != "failed" {
                break end;
            }
            if self.rng.bool() && self.redrive(&job, &end) {
                redrives += 1;
            } else {
                self.ask(&format!("POST {job}/retry")).is(200);
                retries += 1;
            }
        };
        let page = self.ask(&format!("GET {job}/results")).is(200);
        let mut answers = reader.compare_with(&end, &page["results"]);
        if order.reduces {
            let summary = text(&end["result"]["summary"]);
            assert_covers_in_order(summary, &answers);
            answers.push(summary.to_owned());
        }
        let is_deleted = self.rng.u8(..4) == 0;
        if is_deleted {
            // A delete whose answer was lost may have applied.
            assert!([200, 404].contains(&self.ask(&format!("DELETE {job}")).status));
        }
        let (is_canceled, time) = (end["state"] == "canceled", self.job_began..Instant::now());
        Outcome { name: order.name, job, is_canceled, answers, retries, redrives, is_deleted, time }
    }

    fn submit(&mut self, order: &Order) -> String {
        let answer = self.persist("a submit", |server| {
            attempt(&server.header("idempotency-key", &order.name), "POST /jobs", &order.request)
        });
        assert!([200, 202].contains(&answer.status), "{answer:?}");
        format!("/jobs/{}", text(&answer.body["job_id"]))
    }

    fn indulge(&mut self, order: &Order, job: &str) {
        let Some((whim, delay)) = order.whim else { return };
        let commands: &[&str] = match whim {
            Whim::Cancel => &["cancel"],
            Whim::PauseAndResume => &["pause", "resume"],
        };
        for command in commands {
            sleep(delay);
            // The job may have ended meanwhile.
            let answer = self.ask(&format!("POST {job}/{command}"));
            assert!([200, 409].contains(&answer.status), "{answer:?}");
        }
    }

    /// False if it finds no letter, as when another pass through the queue is holding them.
    fn redrive(&mut self, job: &str, end: &Value) -> bool {
        let (filter, admin_key) = (json!({"job": end["job_id"]}), self.admin_key);
        let report = self
            .persist(job, |server| attempt(&server.key(admin_key), "POST /dlq/redrive", &filter));
        if report.is(200)["count"] == 0 {
            return false;
        }
        self.persist(job, |server| {
            let now = attempt(&server, &format!("GET {job}"), &json!({}))?.is(200);
            (now["ended_at"] != end["ended_at"]).then_some(true)
        })
    }

    fn ask(&mut self, route: &str) -> Answer {
        self.persist(route, |server| attempt(&server, route, &json!({})))
    }

    fn persist<T>(&mut self, what: &str, mut try_on: impl FnMut(Client) -> Option<T>) -> T {
        loop {
            if let Some(done) = try_on(self.servers.any(&mut self.rng).key(self.key)) {
                return done;
            }
            let shown =
                || attempt(&self.servers.steady().key(self.key), "GET /jobs?limit=2", &json!({}));
            assert!(self.job_began.elapsed() < JOB_TIME_MAX, "{what} has hung: {:?}", shown());
            sleep(Duration::from_millis(250));
        }
    }
}

/// `None` if the request has to be repeated.
fn attempt(server: &Client, route: &str, body: &Value) -> Option<Answer> {
    let body = if route.starts_with("POST") { body.to_string() } else { String::new() };
    server.try_send(route, body).ok().filter(|answer| answer.status != 503)
}

fn assert_covers_in_order(summary: &str, answers: &[String]) {
    answers.iter().fold(summary, |rest, answer| {
        let found = rest.split_once(answer.as_str());
        found.unwrap_or_else(|| panic!("`{answer}` is missing or out of order in `{summary}`")).1
    });
}

pub fn describe(outcomes: &[Outcome]) -> String {
    let total = |of: fn(&Outcome) -> usize| outcomes.iter().map(of).sum::<usize>();
    let mut times: Vec<_> = outcomes.iter().map(|job| job.time.end - job.time.start).collect();
    times.sort();
    format!(
        "{} jobs (median {:.0?}, slowest {:.0?}): {} canceled, {} retries, {} redrives, {} deleted",
        outcomes.len(),
        times[times.len() / 2],
        times[times.len() - 1],
        total(|job| job.is_canceled.into()),
        total(|job| job.retries),
        total(|job| job.redrives),
        total(|job| job.is_deleted.into()),
    )
}
