//! The one pass over JSON text: it checks the grammar of RFC 8259 and notes where each value is.

use super::is_private_key;

/// Bounds the recursion of everything that walks a document. Text from outside is held to a lower limit.
const DEEPEST: usize = 128;

/// A value, or an object's key. The tokens of a container's contents follow its own.
#[derive(Clone, Copy, Debug)]
pub(super) struct Token {
    /// The offset of its first byte, which tells its kind.
    pub start: u32,
    /// For a scalar, the offset after its last byte. For a container, the index of the token after its contents.
    pub end: u32,
}

/// What the pass learnt.
#[derive(Clone, Debug, Default)]
pub(super) struct Index {
    pub tokens: Vec<Token>,
    pub depth: usize,
    pub has_spaces: bool,
    pub has_escapes: bool,
    /// `\u` or `\/`, which a model would read less easily than the character itself.
    pub has_needless_escapes: bool,
    pub has_private_key: bool,
}

/// None unless `text` is exactly one JSON value.
pub(super) fn scan(text: &str) -> Option<Index> {
    u32::try_from(text.len()).ok()?;
    // The most that there can be, so that the list is never copied. Pages that are not written take no memory.
    let tokens = Vec::with_capacity(text.len() / 2 + 1);
    let mut scanner = Scanner { bytes: text.as_bytes(), index: Index { tokens, ..Index::default() } };
    let end = scanner.value(0, 0)?;
    (end == text.len()).then_some(scanner.index)
}

/// Each method takes the offset at which its part begins, and gives the offset after it.
struct Scanner<'a> {
    bytes: &'a [u8],
    index: Index,
}

impl Scanner<'_> {
    #[inline(always)]
    fn value(&mut self, start: usize, depth: usize) -> Option<usize> {
        let end = match *self.bytes.get(start)? {
            b'"' => self.string(start)?,
            b'{' => return self.container::<b'}'>(start, depth + 1),
            b'[' => return self.container::<b']'>(start, depth + 1),
            b't' => self.word(start, b"true")?,
            b'f' => self.word(start, b"false")?,
            b'n' => self.word(start, b"null")?,
            _ => self.number(start)?,
        };
        self.index.tokens.push(Token { start: start as u32, end: end as u32 });
        Some(end)
    }

    fn container<const CLOSE: u8>(&mut self, start: usize, depth: usize) -> Option<usize> {
        if depth > DEEPEST {
            return None;
        }
        self.index.depth = self.index.depth.max(depth);
        let own_token = self.index.tokens.len();
        self.index.tokens.push(Token { start: start as u32, end: 0 });
        let mut at = self.spaces(start + 1);
        if *self.bytes.get(at)? != CLOSE {
            loop {
                if CLOSE == b'}' {
                    at = self.key(at)?;
                }
                at = self.value(at, depth)?;
                at = self.spaces(at);
                match *self.bytes.get(at)? {
                    b',' => at = self.spaces(at + 1),
                    byte if byte == CLOSE => break,
                    _ => return None,
                }
            }
        }
        self.index.tokens[own_token].end = self.index.tokens.len() as u32;
        Some(at + 1)
    }

    /// With its colon, up to its value.
    #[inline(always)]
    fn key(&mut self, start: usize) -> Option<usize> {
        let Some([b'"', first, ..]) = self.bytes.get(start..) else { return None };
        let end = self.string(start)?;
        if matches!(first, b'$' | b'\\') {
            self.index.has_private_key |= is_private_key(&self.bytes[start..end]);
        }
        self.index.tokens.push(Token { start: start as u32, end: end as u32 });
        let colon = self.spaces(end);
        (*self.bytes.get(colon)? == b':').then(|| self.spaces(colon + 1))
    }

    #[inline(always)]
    fn spaces(&mut self, mut at: usize) -> usize {
        while let Some(&byte) = self.bytes.get(at)
            && byte <= b' '
            && matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
        {
            self.index.has_spaces = true;
            at += 1;
        }
        at
    }

    #[inline(always)]
    fn string(&mut self, start: usize) -> Option<usize> {
        let mut at = start + 1;
        loop {
            at = end_of_plain_run(self.bytes, at)?;
            match *self.bytes.get(at)? {
                b'"' => return Some(at + 1),
                b'\\' => at = self.escape(at)?,
                _ => return None,
            }
        }
    }

    fn escape(&mut self, start: usize) -> Option<usize> {
        let (length, is_needless) = match self.bytes.get(start + 1)? {
            b'"' | b'\\' | b'b' | b'f' | b'n' | b'r' | b't' => (2, false),
            b'/' => (2, true),
            b'u' if self.bytes.get(start + 2..start + 6)?.iter().all(u8::is_ascii_hexdigit) => (6, true),
            _ => return None,
        };
        self.index.has_escapes = true;
        self.index.has_needless_escapes |= is_needless;
        Some(start + length)
    }

    #[inline(always)]
    fn word(&self, start: usize, word: &[u8]) -> Option<usize> {
        self.bytes.get(start..)?.starts_with(word).then_some(start + word.len())
    }

    #[inline(always)]
    fn number(&self, start: usize) -> Option<usize> {
        let mut at = start + usize::from(*self.bytes.get(start)? == b'-');
        at = if *self.bytes.get(at)? == b'0' { at + 1 } else { self.digits(at)? };
        if let Some(b'.') = self.bytes.get(at) {
            at = self.digits(at + 1)?;
        }
        if let Some(b'e' | b'E') = self.bytes.get(at) {
            let has_sign = matches!(self.bytes.get(at + 1), Some(b'+' | b'-'));
            at = self.digits(at + 1 + usize::from(has_sign))?;
        }
        Some(at)
    }

    /// One or more.
    #[inline(always)]
    fn digits(&self, start: usize) -> Option<usize> {
        let mut at = start;
        while let Some(b'0'..=b'9') = self.bytes.get(at) {
            at += 1;
        }
        if at > start { Some(at) } else { None }
    }
}

/// The offset of the next quote, backslash or control character. It looks at eight bytes at a time.
#[inline(always)]
fn end_of_plain_run(bytes: &[u8], mut at: usize) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
    while let Some(chunk) = bytes.get(at..)?.first_chunk() {
        let word = u64::from_le_bytes(*chunk);
        // A subtraction sets the high bit of each ASCII byte that was too small for it. The borrow may set later
        // bytes' too, but only the first is used.
        let quotes = (word ^ (ONES * b'"' as u64)).wrapping_sub(ONES);
        let backslashes = (word ^ (ONES * b'\\' as u64)).wrapping_sub(ONES);
        let controls = word.wrapping_sub(ONES * b' ' as u64);
        let found = (quotes | backslashes | controls) & !word & (ONES << 7);
        if found != 0 {
            return Some(at + found.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    let length = bytes[at..].iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
    Some(at + length)
}
