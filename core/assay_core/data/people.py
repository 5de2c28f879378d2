"""Whether a column's name says that it identifies people or customers.

The lists cover English, German, French, Spanish, Portuguese, Italian, Dutch, Polish, Czech,
Swedish, Turkish, Russian, Chinese, Japanese and Korean. Accents do not count.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

_PEOPLE = """
    operator employee worker customer client person people staff personnel technician tech engineer
    mechanic electrician welder fitter inspector supervisor manager foreman leader driver patient
    user author owner assignee reporter requester requestor approver reviewer auditor witness victim
    buyer purchaser contractor consignee recipient salesperson planner analyst tester maintainer
    responsible emp cust
    bediener bedienerin maschinenführer mitarbeiter mitarbeiterin arbeiter werker kunde kunden
    kundin personal techniker prüfer pruefer monteur fahrer meister schichtführer schichtleiter
    benutzer bearbeiter verantwortlicher auftraggeber ansprechpartner
    opérateur opératrice employé employée salarié ouvrier technicien utilisateur responsable
    personne conducteur
    operador operadora operario empleado empleada trabajador cliente técnico usuario persona
    funcionário colaborador trabalhador pessoa responsável
    operatore dipendente operaio addetto utente responsabile
    medewerker werknemer klant gebruiker pracownik pracownika klient klienta operatora użytkownik
    zaměstnanec pracovník zákazník operatör anställd kund müşteri çalışan personel işçi
    оператор оператора сотрудник сотрудника работник работника клиент клиента заказчик исполнитель
"""
_NAMES = """
    name nom prénom nombre apellido nome sobrenome cognome naam voornaam achternaam vorname
    nachname familienname surname forename nickname initials imię nazwisko jméno příjmení namn
    adı soyad soyadı isim имя фамилия фио signature unterschrift login
"""
_QUALIFIERS = """
    id no nr num number nummer numero code codigo codice kod badge key first last full given family
    middle contact account company de do da del du di of the et y e i und and completo complet
    famille номер код
"""
_CONTACT = re.compile(
    r"(.* )?(e ?mail|mail|phone|telephone|telefon|telefono|telefone|courriel|correo|ssn|iban"
    r"|password|passport|badge|matricule|matricola|телефон)( ?(address|adresse|number|nummer|no))?"
    r"|((home|street|postal|billing|shipping|delivery|customer|employee) )?(address|anschrift)"
    r"|date of birth|birth ?(date|day)|dob|geburtsdatum|who|by|contact|assigned to|sold to|ship to"
    r"|(?!(caused|affected|triggered|powered|divided|multiplied|detected) )\w+ed by"
    r"|(done|made|run|sold|taken|written|built) by|(erstellt|gepruft|bearbeitet|gemeldet) von"
)
_EAST_ASIAN = re.compile(
    r"(姓名|名字|氏名|名前|电话|電話|手机|邮箱|이름|성명|操作[员員工者人]|操作人员|员工|員工|工人|工号"
    r"|客户|客戶|顾客|顧客|负责人|責任者|检验员|担当者|作業者|従業員|社員|オペレーター?|작업자|직원|고객"
    r"|담당자) ?(名称|姓名|名|编号|番号|号码|号|コード|명|번호|id)?$"
)
_COUNTING = {"type", "per", "by", "for", "with", "to", "count", "total", "n", "is", "has"}
"""Before a person, these make a quantity or a class of them, as in `Units per operator`."""


def _plain(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.replace("ı", "i"))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def _one_of(words: str) -> str:
    return f"(?:{'|'.join(_plain(words).split())})"


_WHO = f"(?:{_one_of(_PEOPLE)}|{_one_of(_NAMES)}s?)"
_FILLER = rf"(?:{_one_of(_QUALIFIERS)}|s|\d+)"
# The spaces are optional, for `customerid` and `Kundennummer`.
_ONLY_PEOPLE = re.compile(f"(?:{_FILLER} ?){{0,2}}{_WHO}(?: ?(?:{_WHO}|{_FILLER})){{0,4}}")
_ENDS_IN_A_PERSON = re.compile(
    f"(.*) {_one_of(_PEOPLE)}(?: ?(?:{_one_of(_NAMES)}|{_FILLER})){{0,3}}"
)
_QUANTITY = re.compile(r"(number|no|num|nr|nombre|numero|anzahl) (of |de |di )?\w+s|anzahl .*")


def names_people(words: Sequence[str]) -> bool:
    """True of `Operator`, `Shift supervisor` and `Customer ID`, and not of `Operator age`."""
    name = _plain(" ".join(words))
    if _CONTACT.fullmatch(name) or _EAST_ASIAN.search(" ".join(words)):
        return True
    if _QUANTITY.fullmatch(name) and not name.endswith("apellidos"):
        return False
    if _ONLY_PEOPLE.fullmatch(name):
        return True
    found = _ENDS_IN_A_PERSON.fullmatch(name)
    return found is not None and not _COUNTING.intersection(found[1].split())
