//! HdrHistogram's V2 encoding, in base64.
//!
//! The `hdrhistogram` crate writes it. We read it ourselves, because the crate allocates and walks the whole range
//! that a header claims, which a few bytes can make 50 MiB.

use std::io::Read;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::Buf;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Serializer, V2DeflateSerializer};

use crate::base::time::{MICROSECOND, Nanos};
use crate::measure::{Distribution, Percentile};

/// An hour, in microseconds. Some libraries merge only histograms of one range, so the range grows only when it must.
const USUAL_RANGE: u64 = 3_600_000_000;
const PLAIN_COOKIE: u32 = 0x1c84_9303;
const COMPRESSED_COOKIE: u32 = 0x1c84_9304;
/// Writers differ in these bits of a cookie, which once gave the size of a count.
const WORD_SIZE_BITS: u32 = 0xf0;
/// A histogram may unpack to this many bytes, plus `GREATEST_EXPANSION` times its packed size. Measured counts are
/// irregular and compress only to about half, so one that expands far more is no measurement.
const FREE_BYTES: usize = 10_000;
const GREATEST_EXPANSION: usize = 16;
const DAMAGED: &str = "a histogram is damaged";

pub fn encode(times: &Distribution) -> Result<String> {
    // With many routes most are empty, and the crate takes as long over an empty one as over any other.
    static EMPTY: LazyLock<Option<String>> = LazyLock::new(|| serialize(&Distribution::default()).ok());
    match &*EMPTY {
        Some(empty) if times.count() == 0 => Ok(empty.clone()),
        _ => serialize(times),
    }
}

fn serialize(times: &Distribution) -> Result<String> {
    let highest = times.percentile(Percentile::MAX).unwrap_or(0).div_ceil(MICROSECOND).max(USUAL_RANGE);
    let mut histogram = Histogram::<u64>::new_with_bounds(1, highest, 3)?;
    times.iter().try_for_each(|(time, count)| histogram.record_n(time.div_ceil(MICROSECOND), count))?;
    to_base64(&histogram)
}

fn to_base64(histogram: &Histogram<u64>) -> Result<String> {
    let mut bytes = Vec::new();
    V2DeflateSerializer::new().serialize(histogram, &mut bytes)?;
    Ok(BASE64.encode(bytes))
}

/// Reads a histogram whose values are multiples of `unit`.
pub fn decode(text: &str, unit: Nanos) -> Result<Distribution> {
    let bytes = inflate(BASE64.decode(text).context("a histogram is not in base64")?)?;
    let mut rest = bytes.as_slice();
    ensure!(cookie(&mut rest) == Some(PLAIN_COOKIE), "a histogram is not in HdrHistogram's V2 encoding");
    let header = Header::read(&mut rest).context(DAMAGED)?;
    let mut counts = rest.get(..header.payload_size).context(DAMAGED)?;
    let mut times = Distribution::default();
    let mut index = 0u64;
    while !counts.is_empty() {
        // A negative number stands for so many empty buckets.
        let count = zigzag(&mut counts).context(DAMAGED)?;
        if count > 0 {
            let value = header.upper_end(index).context(DAMAGED)?;
            times.record_many(value.saturating_mul(unit), count.unsigned_abs());
        }
        index = index.saturating_add(if count < 0 { count.unsigned_abs() } else { 1 });
    }
    Ok(times)
}

fn cookie(bytes: &mut &[u8]) -> Option<u32> {
    Some(bytes.try_get_u32().ok()? & !WORD_SIZE_BITS)
}

fn inflate(bytes: Vec<u8>) -> Result<Vec<u8>> {
    let mut rest = bytes.as_slice();
    if cookie(&mut rest) != Some(COMPRESSED_COOKIE) {
        return Ok(bytes);
    }
    let _compressed_size = rest.try_get_u32().context(DAMAGED)?;
    let limit = FREE_BYTES + GREATEST_EXPANSION * rest.len();
    let mut plain = Vec::new();
    flate2::bufread::ZlibDecoder::new(rest).take(limit as u64).read_to_end(&mut plain).context(DAMAGED)?;
    ensure!(
        plain.len() < limit,
        "a histogram of {} bytes unpacks to more than its limit of {limit}",
        rest.len()
    );
    Ok(plain)
}

struct Header {
    payload_size: usize,
    /// Each doubling of the value has 2 to this power of buckets.
    precision_bits: u32,
    /// The narrowest buckets are 2 to this power wide.
    unit_bits: u32,
}

impl Header {
    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let payload_size = bytes.try_get_u32().ok()? as usize;
        // Writers have already applied this to the counts, and hdrhistogram-go always says 1.
        let _index_offset = bytes.try_get_u32().ok()?;
        let digits = bytes.try_get_u32().ok().filter(|digits| *digits <= 5)?;
        let lowest = bytes.try_get_u64().ok()?;
        let _highest = bytes.try_get_u64().ok()?;
        let _conversion_ratio = bytes.try_get_f64().ok()?;
        let precision_bits = 10u32.pow(digits).next_power_of_two().ilog2();
        Some(Header { payload_size, precision_bits, unit_bits: lowest.max(1).ilog2() })
    }

    /// The highest value that the bucket at this index holds.
    fn upper_end(&self, index: u64) -> Option<u64> {
        let doublings = (index >> self.precision_bits).saturating_sub(1);
        let leading = index - (doublings << self.precision_bits);
        let width = 1u64.checked_shl(u32::try_from(doublings).ok()?.checked_add(self.unit_bits)?)?;
        leading.checked_mul(width)?.checked_add(width - 1)
    }
}

/// Unlike protobuf's varint, this one ends at its ninth byte, all of whose bits count.
fn zigzag(bytes: &mut &[u8]) -> Option<i64> {
    let mut value = 0u64;
    for shift in (0..=56).step_by(7) {
        let byte = bytes.try_get_u8().ok()?;
        let is_last = byte < 0x80 || shift == 56;
        value |= u64::from(if is_last { byte } else { byte & 0x7f }) << shift;
        if is_last {
            break;
        }
    }
    Some((value >> 1) as i64 ^ -((value & 1) as i64))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(48))]

        #[test]
        fn every_layout_reads_as_the_crate_reads_it(
            digits in 0..=4u8,
            lowest in 1..5000u64,
            samples in prop::collection::vec((0..40u32, any::<u64>(), 1..1u64 << 58), 0..30),
        ) {
            let mut histogram = Histogram::new_with_bounds(lowest, 1 << 41, digits).unwrap();
            for (bits, value, count) in samples {
                histogram.record_n(value % (2 << bits), count).unwrap();
            }
            let mut expected = Distribution::default();
            for each in histogram.iter_recorded() {
                expected.record_many(each.value_iterated_to(), each.count_at_value());
            }
            prop_assert_eq!(decode(&to_base64(&histogram).unwrap(), 1).unwrap().pack(), expected.pack());
        }
    }

    #[test]
    fn a_wide_histogram_is_read_and_one_that_only_unpacks_widely_is_refused() {
        let mut histogram = Histogram::new_with_bounds(1, 1 << 62, 5).unwrap();
        histogram.record(1 << 61).unwrap();
        assert_eq!(decode(&to_base64(&histogram).unwrap(), 1).unwrap().count(), 1);
        (0..200_000).for_each(|value| histogram.record(value).unwrap());
        assert!(decode(&to_base64(&histogram).unwrap(), 1).unwrap_err().to_string().contains("limit"));
    }
}
