"""Patterns that classify a server's error messages. A message in an unlisted language matches none."""

from hubbub.core.patterns import compile_alternatives
from hubbub_workers.inspection.text import split_words

NOT_FOUND_PATTERN = compile_alternatives(
    r"not[ _-]?found|no such|(does not|doesn't|do not|not) exist|nonexistent|\bunknown \w|no longer|\bENOENT\b",
    r"(could ?not|couldn't|cannot|can't|unable to) (be )?(find|found|locate)|\bno \w+( \w+)? (with|has|named|called)\b",
    r"no (se )?(ha )?(encontr|exist)|desconocid|não (foi )?(encontr|exist)|introuvable|inconnu|n'existe pas|non trouv",
    r"nicht (gefunden|vorhanden)|existiert nicht|unbekannt|non (trovat|esiste)|niet gevonden|bestaat niet|onbekend",
    r"nie (znaleziono|istnieje)|не (найден|существует)|bulunamad",
    r"見つかりません|存在しません|不存在|未找到|找不到|찾을 수 없",
)
REQUIRED_PATTERN = compile_alternatives(
    r"required|missing|mandatory|must (be )?(provide|give|specif|suppl|pass|set|include)|please (provide|specify|give)",
    r"obligatori|requerid|\bfalta|obrigatóri|obligatoire|requis|manquant|erforderlich|\bfehlt|pflicht|obbligatori",
    r"mancante|verplicht|ontbreekt|wymagan|обязател|必須|必需|必填|缺少|필수",
)
INVALID_PATTERN = compile_alternatives(
    r"invalid|unsupported|unrecogni[sz]ed|not (a )?(valid|supported|allowed|implemented)|must be|expected|\bunknown\b",
    r"at (most|least)|too (large|big|high|small|low|many|long)|exceed|out of range|between \d|should be",
    r"inválid|no válid|debe ser|deve ser|non valid|doit être|ungültig|unzulässig|\bmuss\b|ongeldig|nieprawidłow",
    r"неверн|недопустим|некоррект|無効|无效|不正|잘못된",
)
ALTERNATIVES_PATTERN = compile_alternatives(
    r"\beither\b|(at least|exactly|only) one\b|required (if|when|for|unless|with)|only (if|when|with)"
)
RATE_LIMIT_OR_AUTH_PATTERN = compile_alternatives(
    r"rate.?limit|too many (requests|calls)|quota|throttl|slow down|retry.after|\b429\b",
    r"unauthori[sz]ed|forbidden|permission|access denied|api.key|not (logged|signed) in",
)
"""Errors that indicate neither invalid arguments nor a bug in the tool."""
ENCODING_PATTERN = compile_alternatives(
    r"codec|encod|decod|ascii|unicode|utf-?8|latin|charmap|emoji|character|string value|bytestring"
)
DECLINED_PATTERN = compile_alternatives(
    r"declin|(cancel+ed|rejected|denied|aborted) by|user (cancel|reject|den)|not confirm|n't confirm"
)
UNSUPPORTED_FEATURE_PATTERN = compile_alternatives(r"elicit|sampling|\broots\b|\bclient\b|capabilit")
SINGLE_CLIENT_PATTERN = compile_alternatives(
    r"already (initiali[sz]ed|connected)|too many (sessions|connections|clients)"
)

_FAILURE_WORDS = (
    r"error|erreur|fehler|errore|erro|fout|błąd|hata|ошибка|错误|錯誤|エラー|오류|exception|failure|failed|fatal|échec"
    r"|virhe|chyba|eroare|kesalahan|lỗi"
)
FAILURE_PREFIX_PATTERN = compile_alternatives(
    rf"\A\W*(\w+ ){{0,2}}\w*({_FAILURE_WORDS})( ?\(?-?\d+\)?)? ?[]:：!-]",
    rf"\A\W*(an? )?(\w+ )?({_FAILURE_WORDS})( (occurred|while|when|in|al|beim|lors|to|\w+ing)\b|\W*\Z)",
    r"\A\W*(could ?not|couldn't|cannot|unable to|something went wrong|traceback \(most)",
    r"\A\s*[❌⛔🚫]",
)
FAILURE_HEADING_PATTERN = compile_alternatives(
    rf"\A\W*(\w+ ){{0,2}}\w{{0,20}}({_FAILURE_WORDS}|失败|失敗|실패)\W*\Z",
    rf"\A\W*({_FAILURE_WORDS})( \w+){{1,2}}\W*\Z",
)
"""A short line that only announces a failure, such as "## System error"."""
_GENERIC_ERROR_WORDS = frozenset(
    f"""{_FAILURE_WORDS.replace("|", " ")}
    a an the is was has there this that your it of in to with while during for or and
    please try again later sorry oops something went wrong occurred happened unknown unexpected internal server tool
    call calling request operation action execute executing execution process processing handle mcp rpc api http status
    code errno ref reference did didn do does doesn t work can cannot be done no nope unsuccessful
    bad invalid input inputs argument arguments param params parameter parameters value validation fail err not
    could unable complete problem issue contact support undefined null none nil false object true ok success generic
    interno interne interner inesperado inattendue desconocido inconnue unbekannter ha ocurrido ocurrió se produjo un
    une ein est survenue s produite ist aufgetreten algo salió mal deu errado ocorreu um del servidor du serveur etwas
    schiefgelaufen fehlgeschlagen произошла внутренняя неизвестная 内部错误 未知错误 发生错误 操作失败 失败
    エラーが発生しました 内部エラー 失敗しました""".split()
)


def is_generic_message(message: str) -> bool:
    """Whether a message is only words such as "an unexpected error occurred", codes and reference numbers."""
    return all(word in _GENERIC_ERROR_WORDS or any(map(str.isdigit, word)) for word in split_words(message.lower()))
