use std::ops::Range;

use bytes::Bytes;

use crate::backends::Backend;
use crate::fixtures::noise;

macro_rules! promises {
    ($backend:ident) => {
        crate::contract::tests!($backend:
            a_body_is_read_as_it_was_written,
            a_put_may_be_repeated,
            a_missing_blob_is_none_whatever_the_range,
            a_range_is_short_or_empty_past_the_end,
            delete_prefix_takes_what_starts_with_it_and_no_more,
            delete_prefix_takes_any_number,
        );
    };
}
pub(crate) use promises;

pub async fn a_body_is_read_as_it_was_written(backend: &dyn Backend) {
    let (writer, reader) = (backend.open().await.blobs, backend.open().await.blobs);
    for (name, length) in [("empty", 0), ("job/1/Größe 猫+%41?#&", 1), ("large", 6_000_000)] {
        writer.put(name, noise(1, length)).await.unwrap();
        assert!(reader.get(name, None).await.unwrap() == Some(noise(1, length)), "{name}");
    }
}

pub async fn a_put_may_be_repeated(backend: &dyn Backend) {
    let blobs = backend.open().await.blobs;
    for _ in 0..2 {
        blobs.put("name", noise(1, 10)).await.unwrap();
        assert_eq!(blobs.get("name", None).await, Ok(Some(noise(1, 10))));
    }
}

pub async fn a_missing_blob_is_none_whatever_the_range(backend: &dyn Backend) {
    let blobs = backend.open().await.blobs;
    for range in [None, Some(0..10), Some(5..5)] {
        assert_eq!(blobs.get("missing", range).await, Ok(None));
    }
}

pub async fn a_range_is_short_or_empty_past_the_end(backend: &dyn Backend) {
    let blobs = backend.open().await.blobs;
    let mut rng = fastrand::Rng::with_seed(0);
    let random = (0..20).map(|_| rng.u64(0..14)..rng.u64(0..14));
    let edges = [0..0, 0..1, 0..10, 9..11, 10..11, 3..u64::MAX, u64::MAX - 1..u64::MAX];
    let ranges: Vec<Range<u64>> = edges.into_iter().chain(random).collect();

    for (name, body) in [("digits", &b"0123456789"[..]), ("empty", b"")] {
        blobs.put(name, body.into()).await.unwrap();
        for range in &ranges {
            let within = (0..).zip(body).filter(|(offset, _)| range.contains(offset));
            let expected: Bytes = within.map(|(_, byte)| *byte).collect();
            let found = blobs.get(name, Some(range.clone())).await;
            assert_eq!(found, Ok(Some(expected)), "{range:?} of {name}");
        }
    }
}

pub async fn delete_prefix_takes_what_starts_with_it_and_no_more(backend: &dyn Backend) {
    let blobs = backend.open().await.blobs;
    let doomed = ["job_%/a", "job_%/a/b", "job_%/<&> 猫"];
    let spared = ["job_%", "job_%0/a", "jobs1/a", "JOB_%/a", "old/job_%/a"];
    for name in doomed.iter().chain(&spared) {
        blobs.put(name, noise(1, 1)).await.unwrap();
    }
    // The second time finds nothing.
    for _ in 0..2 {
        blobs.delete_prefix("job_%/").await.unwrap();
    }
    for name in doomed.iter().chain(&spared) {
        let exists = blobs.get(name, None).await.unwrap().is_some();
        assert_eq!(exists, spared.contains(name), "{name}");
    }
}

pub async fn delete_prefix_takes_any_number(backend: &dyn Backend) {
    let blobs = backend.open().await.blobs;
    let names: Vec<_> = (0..70).map(|n| format!("job/{n}")).collect();
    for name in &names {
        blobs.put(name, noise(1, 1)).await.unwrap();
    }
    blobs.delete_prefix("job/").await.unwrap();
    for name in &names {
        assert_eq!(blobs.get(name, None).await, Ok(None), "{name}");
    }
}
