//! Every key in the store. Most records have a partition to themselves, so none runs hot.

use std::fmt::Display;
use std::marker::PhantomData;

use super::{
    ApiKey, Enclosed, FileListing, Grant, Intake, JournalPage, Lease, Listing, Notice, Offer, Plan,
    ResultFile, Tombstone, Upload,
};
use crate::domain::{
    Chunk, Digest, FileId, Job, JobId, JobRef, Line, Nonce, Origin, PlanId, Policy, Quota, Spec,
    Spending, WorkerId,
};
use crate::ports::{Change, Expect, Key, Write};

/// Where a record of type `T` lies.
#[derive(Debug)]
pub struct Address<T> {
    pub key: Key,
    kind: PhantomData<fn() -> T>,
}

impl<T> Address<T> {
    fn alone(partition: String) -> Self {
        Shelf::new(partition).at("-")
    }

    pub fn delete(self, expect: Expect) -> Write {
        Write { key: self.key, expect, change: Change::Delete }
    }
}

/// A partition that lists records of type `T`.
pub struct Shelf<T> {
    pub(super) partition: String,
    kind: PhantomData<fn() -> T>,
}

impl<T> Shelf<T> {
    fn new(partition: impl Into<String>) -> Self {
        Self { partition: partition.into(), kind: PhantomData }
    }

    pub fn at(self, place: impl Display) -> Address<T> {
        Address { key: Key::new(self.partition, place.to_string()), kind: PhantomData }
    }
}

pub fn job(id: JobId) -> Address<Job> {
    Address::alone(format!("job/{id}"))
}

pub fn spec(nonce: Nonce) -> Address<Enclosed<Spec>> {
    Address::alone(format!("spec/{nonce}"))
}

pub fn plans(nonce: Nonce) -> Shelf<Enclosed<Plan>> {
    Shelf::new(format!("plans/{nonce}"))
}

pub fn plan(nonce: Nonce, plan: PlanId) -> Address<Enclosed<Plan>> {
    plans(nonce).at(plan)
}

pub fn chunk(nonce: Nonce, index: u32) -> Address<Chunk> {
    Address::alone(format!("c/{nonce}/{index:08x}"))
}

pub fn journal(nonce: Nonce) -> Shelf<JournalPage> {
    Shelf::new(format!("journal/{nonce}"))
}

/// A page lies at the count of entries up to its end, so the pages after `n` hold entry `n` on.
pub fn journal_place(entries: u64) -> String {
    format!("{entries:012x}")
}

/// One tenant's jobs, or everyone's.
pub fn listings(tenant: Option<&str>) -> Shelf<Listing> {
    Shelf::new(tenant.map_or_else(|| "jobs".into(), |tenant| format!("jobs/{tenant}")))
}

/// The jobs that a tenant has made through OpenAI's Batches API.
pub fn batches(tenant: &str) -> Shelf<Listing> {
    Shelf::new(format!("batches/{tenant}"))
}

pub fn listings_of(id: JobId, origin: &Origin) -> impl Iterator<Item = Address<Listing>> + use<> {
    let place = listing_place(id, origin);
    let shelves = [listings(None), listings(Some(&origin.tenant))].into_iter();
    let batches = origin.is_api_batch.then(|| batches(&origin.tenant));
    shelves.chain(batches).map(move |shelf| shelf.at(&place))
}

/// Newest first.
pub fn listing_place(id: JobId, origin: &Origin) -> String {
    format!("{:016x}-{id}", u64::MAX - origin.created_at.0)
}

pub fn is_listing_place(place: &str) -> bool {
    place.split_once('-').is_some_and(|(age, id)| {
        age.len() == 16 && u64::from_str_radix(age, 16).is_ok() && id.parse::<JobId>().is_ok()
    })
}

/// The latest job made from a request.
pub fn slot(request: Digest) -> Address<JobRef> {
    Address::alone(format!("slot/{request}"))
}

pub fn offer(request: Digest) -> Address<Offer> {
    Address::alone(format!("o/{request}"))
}

pub fn lease(worker: WorkerId) -> Address<Lease> {
    Address::alone(format!("lease/{worker}"))
}

pub fn tombstone(nonce: Nonce) -> Address<Tombstone> {
    Address::alone(format!("tombstone/{nonce}"))
}

pub fn quota(limit: Digest) -> Address<Quota> {
    Address::alone(format!("quota/{limit}"))
}

pub fn policies() -> Shelf<Policy> {
    Shelf::new("policies")
}

pub fn account(tenant: &str) -> Address<Spending> {
    Address::alone(format!("account/{tenant}"))
}

pub fn line(user: Digest) -> Address<Line> {
    Address::alone(format!("line/{user}"))
}

pub fn api_keys() -> Shelf<ApiKey> {
    Shelf::new("keys")
}

pub fn grant(token: Digest) -> Address<Grant> {
    Address::alone(format!("grant/{token}"))
}

pub fn upload(file: FileId) -> Address<Upload> {
    Address::alone(format!("upload/{file}"))
}

/// By their ids.
pub fn files(tenant: &str) -> Shelf<FileListing> {
    Shelf::new(format!("files/{tenant}"))
}

pub fn result_files(nonce: Nonce) -> Shelf<ResultFile> {
    Shelf::new(format!("result-files/{nonce}"))
}

pub fn intake(nonce: Nonce) -> Address<Intake> {
    Address::alone(format!("intake/{nonce}"))
}

pub fn notice(id: Digest) -> Address<Notice> {
    Address::alone(format!("notice/{id}"))
}

/// The kinds of record that can fall due.
#[derive(Clone, Copy, Debug)]
pub enum Due {
    Job(JobId),
    Lease(WorkerId),
    Tombstone(Nonce),
    Line(Digest),
    Notice(Digest),
    Grant(Digest),
    Upload(FileId),
}

impl Due {
    pub fn of(key: &Key) -> Option<Self> {
        match key.partition.split_once('/')? {
            ("job", id) => id.parse().ok().map(Self::Job),
            ("lease", worker) => worker.parse().ok().map(Self::Lease),
            ("tombstone", nonce) => nonce.parse().ok().map(Self::Tombstone),
            ("notice", id) => id.parse().ok().map(Self::Notice),
            ("line", user) => user.parse().ok().map(Self::Line),
            ("grant", token) => token.parse().ok().map(Self::Grant),
            ("upload", file) => file.parse().ok().map(Self::Upload),
            _ => None,
        }
    }
}
