//! Long answers in the log. Writing their bytes costs more than compressing them, and most of a store's size is theirs.

use midcall_core::log::Detail;

use crate::{Result, StoreError};

const SHORTEST_PACKED: usize = 1024;
/// Comes between the output and the response. No UTF-8 text has this byte.
const SEPARATOR: u8 = 0xFF;

/// Takes the output and the response out of the detail, if they are long.
pub fn pack(detail: &mut Detail) -> Option<Vec<u8>> {
    let response_bytes = detail.response.as_ref().map_or(0, String::len);
    let mut text = detail.output.take_if(|output| output.len() + response_bytes >= SHORTEST_PACKED)?.into_bytes();
    if let Some(response) = detail.response.take() {
        text.push(SEPARATOR);
        text.extend_from_slice(response.as_bytes());
    }
    Some(compress(&text))
}

pub fn compress(text: &[u8]) -> Vec<u8> {
    lz4_flex::block::compress_prepend_size(text)
}

pub fn decompress(packed: &[u8]) -> Result<Vec<u8>> {
    lz4_flex::block::decompress_size_prepended(packed).map_err(|error| StoreError::Corrupt(error.to_string()))
}

/// Puts back what [`pack`] took.
pub fn unpack(packed: &[u8], detail: &mut Detail) -> Result<()> {
    let text = decompress(packed)?;
    let mut parts = text.split(|byte| *byte == SEPARATOR).map(|part| String::from_utf8_lossy(part).into_owned());
    detail.output = parts.next();
    detail.response = parts.next();
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_packed_comes_back_whole() {
        let long = Some("é\0ÿ{}".repeat(500));
        for (output, response) in [(long.clone(), None), (long.clone(), Some(String::new())), (Some("1".into()), long)]
        {
            let mut detail = Detail { output: output.clone(), response: response.clone(), ..Detail::default() };
            let packed = pack(&mut detail).unwrap();
            assert_eq!((&detail.output, &detail.response), (&None, &None));
            unpack(&packed, &mut detail).unwrap();
            assert_eq!((detail.output, detail.response), (output, response));
        }
    }
}
