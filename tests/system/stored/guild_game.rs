//! A studio's game that keeps something in every kind of record. Built on the release, it wrote the
//! realm `guilds` of the stores in `tests/stored`, so its names and its saved bytes must stay.

use fangate_map::messages::Refusal;
use fangate_map::{
    Actor, Address, Admission, Commit, Login, Mail, RecordOpened, Rules, Service, ServiceContext,
    Services, Settled, Share,
};

/// From a client: moves some of its gold to the bank, and notes that in its instance's progress.
pub const DEPOSIT: u32 = 100;
/// From a client: asks for a report. To a client: all that the game has stored, as text.
pub const REPORT: u32 = 101;

const GUILD_SERVICE: &str = "guild";
const BANK_RECORD: &str = "bank";
const DEPOSITED_GOLD: u32 = 30;

pub struct GuildGame;

/// A character's state, and the bank's.
#[derive(Clone, Copy)]
pub struct Gold(u32);

impl Default for Gold {
    fn default() -> Self {
        Self(100)
    }
}

/// From a character to the service.
enum Request {
    Deposit,
    Report,
}

/// From the service to a character.
struct GuildReport(String);

fn read_number(bytes: &[u8]) -> Option<u32> {
    bytes.try_into().ok().map(u32::from_le_bytes)
}

impl Rules for GuildGame {
    type State = Gold;

    fn services(&self, services: &mut Services) {
        services.add(GUILD_SERVICE, Guild::default());
    }

    fn login(&self, login: Login) {
        login.admit(Admission::default().character("second"));
    }

    fn message(&self, _: &mut Gold, me: &mut Actor, kind: u32, _: &[u8]) -> Result<(), Refusal> {
        let request = match kind {
            DEPOSIT => {
                assert!(me.set_progress(b"visited"));
                Request::Deposit
            }
            REPORT => Request::Report,
            _ => return Err(Refusal::Malformed),
        };
        me.post(Address::service(GUILD_SERVICE), request).or(Err(Refusal::TooSoon))
    }

    fn mail(&self, gold: &mut Gold, me: &mut Actor, mail: Mail) -> Result<(), Mail> {
        let GuildReport(guild) = mail.open()?;
        let progress = String::from_utf8_lossy(me.progress());
        let report = format!("gold {}, progress {progress:?}, {guild}", gold.0);
        me.send(REPORT, report.as_bytes());
        Ok(())
    }

    fn save(&self, gold: &Gold) -> Vec<u8> {
        gold.0.to_le_bytes().to_vec()
    }

    fn load(&self, saved: &[u8]) -> Option<Gold> {
        read_number(saved).map(Gold)
    }

    fn version(&self) -> u32 {
        3
    }
}

#[derive(Default)]
struct Guild {
    deposits: u32,
}

impl Service for Guild {
    fn mail(&mut self, cx: &mut ServiceContext, mail: Mail) -> Result<(), Mail> {
        if let Some(settled) = mail.get::<Settled>() {
            self.deposits += u32::from(settled.outcome.is_ok());
            return Ok(());
        }
        if mail.get::<RecordOpened>().is_some() {
            return Ok(());
        }
        let Some(user) = mail.sender_user().map(str::to_owned) else { return Err(mail) };
        let Some(bank) = cx.record(BANK_RECORD) else {
            // The client asks again until the bank is open.
            let _ = cx.open_record(BANK_RECORD);
            return Ok(());
        };
        let bank = read_number(bank).unwrap_or(0);
        match mail.open()? {
            Request::Deposit => {
                let commit = Commit::new("a deposit").user(&user, Pay).record(BANK_RECORD, Receive);
                assert!(cx.commit(commit).is_ok());
            }
            Request::Report => {
                let report = GuildReport(format!("bank {bank}, deposits {}", self.deposits));
                assert!(cx.post(Address::user(&user), report).is_ok());
            }
        }
        Ok(())
    }

    fn save(&self) -> Option<Vec<u8>> {
        Some(self.deposits.to_le_bytes().to_vec())
    }

    fn load(&mut self, _: &mut ServiceContext, saved: &[u8]) -> Result<(), String> {
        self.deposits = read_number(saved).ok_or("it is no number")?;
        Ok(())
    }
}

struct Pay;

impl Share<Gold> for Pay {
    fn take(&self, gold: &mut Gold) -> bool {
        let Some(left) = gold.0.checked_sub(DEPOSITED_GOLD) else { return false };
        gold.0 = left;
        true
    }

    fn give(&self, _: &mut Gold) {}

    fn refund(&self, gold: &mut Gold) {
        gold.0 += DEPOSITED_GOLD;
    }
}

struct Receive;

impl Share<Vec<u8>> for Receive {
    fn take(&self, _: &mut Vec<u8>) -> bool {
        true
    }

    fn give(&self, bank: &mut Vec<u8>) {
        let gold = read_number(bank).unwrap_or(0) + DEPOSITED_GOLD;
        *bank = gold.to_le_bytes().to_vec();
    }

    fn refund(&self, _: &mut Vec<u8>) {}
}
