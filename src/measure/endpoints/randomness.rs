//! Tells a random token from a name by its spelling alone.
//!
//! A name is cheap to spell out for someone who knows which letters usually follow which. A token is not.

/// How many bits it takes to name each letter behind each other one, from 1 to 9. A row is for the first letter, and a
/// column for the second. The pairs were counted in Debian's word lists: half in English, and half in Dutch, French,
/// German, Italian, Polish, Spanish and Swedish. One pair in thirteen is taken to join two words, as in `webhook`.
const PAIR_BITS: [&[u8; 26]; 26] = [
    b"65448657576343959343557977",
    b"35882989389388399357499959",
    b"39593992394599399474599966",
    b"36552666378566469446576977",
    b"56545667677453759234767786",
    b"38873479299498389364499969",
    b"36562655488465469345487979",
    b"37772888399566379554497959",
    b"46453659977452468534759996",
    b"29652689595665389757379996",
    b"36772786386475379444576969",
    b"37752778287367379855579949",
    b"24772888399747349757499969",
    b"37433637386775479733678978",
    b"66556658686442559344464887",
    b"38883785399488349355499979",
    b"79999999999999999999199999",
    b"36552767396655369544577966",
    b"46463675485556548632576977",
    b"37672775388677479444587968",
    b"55454658467443759334887897",
    b"29981989299697399678679999",
    b"27773885397685479647698949",
    b"47473785299778539763567569",
    b"44344556566545549435675986",
    b"27672978396665379776496944",
];
const FIRST_LETTER_BITS: u8 = 5;
const FIRST_DIGIT_BITS: u8 = 6;
const NEXT_DIGIT_BITS: u8 = 5;
const DIGIT_BEHIND_LETTER_BITS: u8 = 9;
const LETTER_BEHIND_DIGIT_BITS: u8 = 7;
const INNER_CAPITAL_BITS: u8 = 8;

/// Shorter texts are too often abbreviations for their spelling to say anything.
pub const SHORTEST_JUDGED: usize = 8;
/// Each bit doubles the odds that a text is random. Of 6,400 words in AWS's and Google's paths, 0.1% pass the first
/// bound and 1% the second. Of random tokens, 70% pass the first at 8 characters and 93% at 15, and 98% pass the second.
const SURELY_RANDOM_BITS: f32 = 7.0;
const PERHAPS_RANDOM_BITS: f32 = -2.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spelling {
    Name,
    Doubtful,
    Random,
}

impl Spelling {
    pub fn of(text: &str) -> Self {
        // The table knows nothing of other scripts.
        if text.len() < SHORTEST_JUDGED || !text.is_ascii() || text.contains('%') {
            return Spelling::Name;
        }
        match bits_saved_as_token(text.as_bytes()) {
            bits if bits > SURELY_RANDOM_BITS => Spelling::Random,
            bits if bits > PERHAPS_RANDOM_BITS => Spelling::Doubtful,
            _ => Spelling::Name,
        }
    }
}

/// How many bits fewer it takes to write the text as a token, whose signs are all as likely, than as a name.
fn bits_saved_as_token(text: &[u8]) -> f32 {
    let has_small = text.iter().any(u8::is_ascii_lowercase);
    let has_capital = text.iter().any(u8::is_ascii_uppercase);
    let has_digit = text.iter().any(u8::is_ascii_digit);
    let letters: u8 = if has_small && has_capital { 52 } else { 26 };
    let bits_per_sign = f32::from(letters + 10 * u8::from(has_digit)).log2();
    let mut saved = 0.0;
    for part in text.split(|byte| !byte.is_ascii_alphanumeric()) {
        let Some(first) = part.first() else { continue };
        let first_bits = if first.is_ascii_digit() { FIRST_DIGIT_BITS } else { FIRST_LETTER_BITS };
        let next_bits = part.windows(2).map(|pair| u32::from(bits_behind(pair[0], pair[1], has_small)));
        saved += (u32::from(first_bits) + next_bits.sum::<u32>()) as f32 - part.len() as f32 * bits_per_sign;
    }
    saved
}

fn bits_behind(before: u8, sign: u8, has_small: bool) -> u8 {
    let index = |letter: u8| usize::from(letter.to_ascii_lowercase() - b'a');
    match (before.is_ascii_digit(), sign.is_ascii_digit()) {
        (true, true) => NEXT_DIGIT_BITS,
        (false, true) => DIGIT_BEHIND_LETTER_BITS,
        (true, false) => LETTER_BEHIND_DIGIT_BITS,
        (false, false) if has_small && sign.is_ascii_uppercase() => INNER_CAPITAL_BITS,
        (false, false) => PAIR_BITS[index(before)][index(sign)] - b'0',
    }
}
