// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Assay} from "../src/Assay.sol";
import {Datasets} from "../src/Datasets.sol";
import {Jobs} from "../src/Jobs.sol";
import {Members} from "../src/Members.sol";
import {Block, Cost, Records, Seat, SignedSettlement, Terms} from "../src/Records.sol";
import {Settlements} from "../src/Settlements.sol";
import {JobState, Member, Predecessor} from "../src/Storage.sol";
import {DatasetName, Upgrades} from "../src/Upgrades.sol";
import {Consortium} from "./Consortium.sol";

struct FirstTerms {
    bytes32 job;
    address requester;
    string purpose;
    bytes32 fingerprint;
    bytes32 source;
    Cost cost;
    Seat[] seats;
    bool sealed_;
    uint64 deadline;
    uint64 expiry;
    bytes details;
}

/// @dev The functions in which the first version differs.
interface FirstVersion {
    function open(FirstTerms calldata, bytes[] calldata) external;
    function commit(FirstTerms calldata, Block calldata, bytes[] calldata, SignedSettlement[] calldata) external;
}

/// @dev Against the released bytecode. It has one job with a block, which seat 0 settled, and one that is open.
contract UpgradesTest is Consortium {
    Assay private _first;
    bytes private _done;
    bytes private _running;

    function setUp() public {
        vm.warp(time);
        bytes memory code = bytes.concat(vm.parseBytes(vm.readFile("test/first-version.hex")), bytes32("one"));
        address created;
        assembly {
            created := create(0, add(code, 32), mload(code))
        }
        populate(_first = Assay(created), 3);

        Terms memory done = openFirst();
        Block memory block_ = result(done);
        bytes[] memory signed = votes(block_, 2);
        SignedSettlement[] memory settlements = new SignedSettlement[](1);
        settlements[0] = settlement(done, 0, 40);
        vm.prank(provider(0));
        FirstVersion(created).commit(asFirst(done), block_, signed, settlements);
        (_done, _running) = (abi.encode(done), abi.encode(openFirst()));

        vm.prank(ASKER);
        assay.revokeGrant("grant");
        bytes memory proof = sign(50, Records.hashRotation(provider(2), provider(50), time));
        vm.prank(provider(2));
        assay.rotate(provider(50), time, proof);
        assay.revoke("2");
    }

    function test_MembersSpendingAndBlocksCarryOver() public {
        Member[] memory members = _first.members();
        upgrade();
        assert(keccak256(abi.encode(assay.members())) == keccak256(abi.encode(members)));
        assert(address(assay.predecessor()) == address(_first) && assay.head() == _first.head());
        assert(assay.grantRevoked(ASKER, "grant") && !assay.grantRevoked(ASKER, "other"));
        assert(spent(0, 0) == 40 + COST && spent(1, 0) == 2 * COST);

        Terms memory terms = opened(2);
        Block memory block_ = result(terms);
        commit(0, terms, block_, votes(block_, 2), 0);
        assert(assay.height() == 2 && spent(0, 0) == 40 + 2 * COST && assay.member(provider(0)).jobs == 2);
    }

    function test_ThePredecessorCanNeverChangeAgain() public {
        upgrade();
        next(address(this), Assay.NotAdmin.selector);
        _first.admit(provider(0), "0", 1, "Acme");
        next(provider(0), Members.NotMember.selector);
        _first.charge(bytes32(uint256(1)), 0, Cost(1, 1));
        takeOver(assay, Upgrades.BadPredecessor.selector);
        takeOver(new Assay(address(_first), "one"), Upgrades.BadPredecessor.selector);
    }

    function test_NoIdNameOrAddressIsUsedTwice() public {
        upgrade();
        open(abi.decode(_done, (Terms)), Jobs.JobExists.selector);
        next(address(this), Members.AddressTaken.selector);
        assay.admit(provider(2), "other", 1, "Acme");
        next(provider(0), Datasets.DatasetExists.selector);
        assay.register(bytes32(uint256(2)), "other", 0, Cost(LIMIT, LIMIT), Cost(0, 0));
        next(provider(0), Datasets.DatasetNameTaken.selector);
        assay.register("new", "readings", 0, Cost(LIMIT, LIMIT), Cost(0, 0));
        vm.prank(provider(0));
        assay.withdraw(bytes32(uint256(1)));
        vm.prank(provider(0));
        assay.register("new", "readings", 0, Cost(LIMIT, LIMIT), Cost(0, 0));
    }

    function test_OnlyTheAdminTakesOverAndOnlyWithAnUnusedContract() public {
        vm.prank(STRANGER);
        Assay strangers = new Assay(address(_first), "one");
        _first.transferOwnership(address(strangers));
        next(STRANGER, Upgrades.BadPredecessor.selector);
        strangers.takeOver(Predecessor(address(_first)), new DatasetName[](0));
        takeOver(strangers, Assay.NotAdmin.selector);
        takeOver(new Assay(address(_first), "two"), Upgrades.BadPredecessor.selector);
        takeOver(new Assay(address(0), "one"), Upgrades.BadPredecessor.selector);
        Assay unoffered = new Assay(address(_first), "one");
        takeOver(unoffered, Assay.AdminNotOffered.selector);
        unoffered.admit(STRANGER, "x", 1, "Acme");
        takeOver(unoffered, Upgrades.BadPredecessor.selector);
    }

    function test_ACarriedJobSettlesOnceForEachSeat() public {
        upgrade();
        Terms memory done = abi.decode(_done, (Terms));
        settle(done, 1, Settlements.WrongTerms.selector);
        assay.carryJob(done, 1);
        settle(done, 0, Settlements.BadSettlement.selector);
        settle(done, 1, 0);
        next(address(this), Upgrades.BadCarry.selector);
        assay.carryJob(done, 0);
        settle(done, 1, Settlements.BadSettlement.selector);
        assert(spent(0, 0) == 40 + COST && spent(1, 0) == 10 + COST);
    }

    function test_AnOpenJobIsCarriedWithItsOwnTermsAndClosed() public {
        upgrade();
        Terms memory running = abi.decode(_running, (Terms));
        next(HUB, Assay.NotAdmin.selector);
        assay.carryJob(running, 0);
        running.cost.mu2 += 1;
        next(address(this), Upgrades.BadCarry.selector);
        assay.carryJob(running, 0);
        running.cost.mu2 -= 1;
        assay.carryJob(running, 0);
        (JobState state,) = assay.jobState(running.job);
        assert(state == JobState.Closed);
    }

    function upgrade() private {
        assay = new Assay(address(_first), "one");
        _first.transferOwnership(address(assay));
        takeOver(assay, 0);
    }

    function takeOver(Assay successor, bytes4 refusal) private {
        DatasetName[] memory names = new DatasetName[](1);
        names[0] = DatasetName(bytes32(uint256(1)), "readings");
        next(address(this), refusal);
        successor.takeOver(Predecessor(address(_first)), names);
    }

    function settle(Terms memory terms, uint256 seat, bytes4 refusal) private {
        SignedSettlement memory signed = settlement(terms, seat, 10);
        next(STRANGER, refusal);
        assay.settle(terms, signed);
    }

    function openFirst() private returns (Terms memory terms) {
        terms = draft(2);
        bytes[] memory signed = new bytes[](2);
        for (uint256 i = 0; i < 2; ++i) {
            signed[i] = sign(i, hasher.ofFirstTerms(terms));
        }
        vm.prank(HUB);
        FirstVersion(address(_first)).open(asFirst(terms), signed);
    }

    /// @dev The first version's terms are the leading fields of today's.
    function asFirst(Terms memory terms) private pure returns (FirstTerms memory) {
        return abi.decode(abi.encode(terms), (FirstTerms));
    }
}
